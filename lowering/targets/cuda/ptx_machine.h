#pragma once

#include <memory>
#include <string>

namespace llvm {
class Module;
class TargetMachine;
}  // namespace llvm

namespace tarry::lowering::cuda {

/// LLVM's generator of PTX. It writes for sm_80, which nvJitLink assembles for any later GPU.
class PtxMachine {
 public:
  explicit PtxMachine(const std::string& triple);
  ~PtxMachine();

  /// Links in what the module calls of libdevice.
  std::string ptx(llvm::Module& module);

 private:
  void tidy(llvm::Module& module);

  std::unique_ptr<llvm::TargetMachine> machine_;
};

}  // namespace tarry::lowering::cuda
