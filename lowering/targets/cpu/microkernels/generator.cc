#include "lowering/targets/cpu/microkernels/generator.h"

#include <mutex>
#include <optional>

#include <llvm/IR/Module.h>
#include <mlir/Dialect/LLVMIR/LLVMDialect.h>
#include <mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h>
#include <mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h>
#include <mlir/Target/LLVMIR/Export.h>

#include "graph/fail.h"
#include "lowering/codegen/to_llvm.h"
#include "lowering/targets/cpu/machine.h"
#include "lowering/targets/cpu/microkernels/builder.h"
#include "lowering/targets/cpu/vector_math.h"

namespace tarry::lowering::cpu {
namespace {

class Generator final : public microkernels::Generator {
 public:
  explicit Generator(const Target& target) : machine_(target) {}

  const microkernels::VectorUnit& unit() const override { return machine_.vector_unit(); }

  std::string generate(const microkernels::Microkernel& kernel) override {
    const std::scoped_lock lock(mutex_);
    mlir::OpBuilder builder(&context());
    const mlir::OwningOpRef module = mlir::ModuleOp::create(builder.getUnknownLoc());
    builder.setInsertionPointToStart(module.get().getBody());
    const std::string name = std::visit([](const auto& each) { return each.name(); }, kernel);
    auto function = mlir::func::FuncOp::create(
        builder, builder.getUnknownLoc(), name,
        builder.getFunctionType({builder.getType<mlir::LLVM::LLVMPointerType>()}, {}));
    MicrokernelBuilder body(*function.addEntryBlock(), function.getLoc(), unit());

    std::visit([&](const auto& each) { emit(body, each); }, kernel);
    mlir::func::ReturnOp::create(body);

    llvm::LLVMContext owner;
    const std::unique_ptr<llvm::Module> translated =
        mlir::succeeded(expand_math(*module, unit())) && mlir::succeeded(convert_to_llvm(*module))
            ? mlir::translateModuleToLLVMIR(module.get(), owner)
            : nullptr;
    if (!translated) fail("compile: internal error in the microkernel {}", name);
    return machine_.generate(*translated, /*as_text=*/false);
  }

 private:
  /// It is not made for a process whose microkernels are all in the cache.
  mlir::MLIRContext& context() {
    if (context_) return *context_;
    mlir::DialectRegistry dialects;
    register_emit_dialects(dialects);
    mlir::registerBuiltinDialectTranslation(dialects);
    mlir::registerLLVMDialectTranslation(dialects);
    context_.emplace(dialects, mlir::MLIRContext::Threading::DISABLED).loadAllAvailableDialects();
    return *context_;
  }

  std::mutex mutex_;
  Machine machine_;
  std::optional<mlir::MLIRContext> context_;
};

}  // namespace

std::shared_ptr<microkernels::Generator> make_microkernel_generator(const Target& target) {
  return std::make_shared<Generator>(target);
}

}  // namespace tarry::lowering::cpu
