#pragma once

#include <memory>
#include <string>
#include <unordered_map>

#include "executable/executable.pb.h"
#include "runtime/cuda/context.h"

namespace tarry::runtime::cuda {

struct LoadedKernel {
  Owned<CUmodule> module;
  CUfunction function = nullptr;
  int block_threads = 0;
  int shared_bytes = 0;
  /// How many of its blocks the GPU can run at once.
  int64_t resident_blocks = 0;
};

/// Loads each kernel once, for as long as some executable holds it.
class ModuleCache {
 public:
  explicit ModuleCache(const Context& context) : context_(context) {}

  /// The context must be current.
  std::shared_ptr<const LoadedKernel> load(const proto::Executable::Kernel& kernel);

 private:
  const Context& context_;
  std::unordered_map<std::string, std::weak_ptr<const LoadedKernel>> loaded_;
  size_t next_sweep_ = 0;
};

}  // namespace tarry::runtime::cuda
