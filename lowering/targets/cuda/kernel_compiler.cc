#include "lowering/targets/cuda/kernel_compiler.h"

#include <llvm/IR/Module.h>
#include <mlir/Target/LLVMIR/Dialect/NVVM/NVVMToLLVMIRTranslation.h>

#include "lowering/targets/cuda/passes.h"
#include "lowering/targets/cuda/ptx_machine.h"
#include "lowering/targets/cuda/thread_block.h"
#include "lowering/targets/cuda/tiling.h"
#include "support/nvidia/assembler.h"

namespace tarry::lowering::cuda {
namespace {

class CudaKernelCompiler final : public KernelCompiler {
 public:
  explicit CudaKernelCompiler(const Target& target)
      : processor_(target.processor),
        keeps_ptx_(processor_.starts_with("compute_") || target.has_feature("ptx")),
        machine_(target.triple) {
    register_nvvm(dialects());
    mlir::registerNVVMDialectTranslation(dialects());
  }

  int64_t pieces(const KernelPlan& plan, llvm::ArrayRef<int64_t> extents) const override {
    return piece_count(plan, extents);
  }

 private:
  mlir::LogicalResult emit(mlir::ModuleOp module) override {
    return mlir::success(mlir::succeeded(emit_kernels(module)) &&
                         mlir::succeeded(call_libdevice(module)));
  }

  std::string generate(llvm::Module& module, Form form) override {
    std::string ptx = machine_.ptx(module);
    return form == Form::Assembly || keeps_ptx_ ? ptx : nvidia::assemble(ptx, processor_);
  }

  std::string processor_;
  bool keeps_ptx_;
  PtxMachine machine_;
};

}  // namespace

std::unique_ptr<KernelCompiler> make_kernel_compiler(const Target& target) {
  return std::make_unique<CudaKernelCompiler>(target);
}

}  // namespace tarry::lowering::cuda
