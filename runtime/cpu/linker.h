#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>

#include "executable/executable.pb.h"
#include "graph/dtype_table.h"

namespace llvm::orc {
class LLJIT;
}

namespace tarry::runtime::cpu {

/// Runs the pieces `[begin, end)` of a launch.
using KernelFunction = void (*)(const graph::Word* arguments, int64_t begin, int64_t end);

/// Links object code into the process. Executables that hold the same kernel share its code, which
/// is unmapped when the last of them goes. The linker must outlive them.
class Linker {
 public:
  Linker();
  ~Linker();

  std::shared_ptr<const KernelFunction> link(const proto::Executable::Kernel& kernel);

 private:
  /// Why the last lookup failed. Its own error says only that it did.
  std::string cause_;
  std::unique_ptr<llvm::orc::LLJIT> jit_;
  std::recursive_mutex mutex_;
  std::unordered_map<std::string, std::weak_ptr<const KernelFunction>> linked_;
  uint64_t libraries_ = 0;
};

}  // namespace tarry::runtime::cpu
