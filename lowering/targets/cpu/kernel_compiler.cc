#include "lowering/targets/cpu/kernel_compiler.h"

#include "lowering/targets/cpu/loop_emitter.h"
#include "lowering/targets/cpu/machine.h"
#include "lowering/targets/cpu/tiling.h"
#include "lowering/targets/cpu/vector_math.h"

namespace tarry::lowering::cpu {
namespace {

class CpuKernelCompiler final : public KernelCompiler {
 public:
  explicit CpuKernelCompiler(const Target& target) : machine_(target) {}

  int64_t pieces(const KernelPlan& plan, llvm::ArrayRef<int64_t> extents) const override {
    return Tiling(plan, machine_.vector_unit()).pieces(plan, extents);
  }

 private:
  mlir::LogicalResult emit(mlir::ModuleOp module) override {
    return mlir::success(mlir::succeeded(emit_loops(module, machine_.vector_unit())) &&
                         mlir::succeeded(expand_math(module, machine_.vector_unit())));
  }

  std::string generate(llvm::Module& module, Form form) override {
    return machine_.generate(module, form == Form::Assembly);
  }

  Machine machine_;
};

}  // namespace

std::unique_ptr<KernelCompiler> make_kernel_compiler(const Target& target) {
  return std::make_unique<CpuKernelCompiler>(target);
}

}  // namespace tarry::lowering::cpu
