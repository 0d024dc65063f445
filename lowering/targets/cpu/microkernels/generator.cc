#include "lowering/targets/cpu/microkernels/generator.h"

#include <mutex>
#include <optional>

#include <llvm/ADT/ScopeExit.h>
#include <llvm/IR/Module.h>
#include <mlir/Dialect/LLVMIR/LLVMDialect.h>
#include <mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h>
#include <mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h>
#include <mlir/Target/LLVMIR/Export.h>

#include "graph/fail.h"
#include "lowering/codegen/generators.h"
#include "lowering/codegen/to_llvm.h"
#include "lowering/targets/cpu/kernel_compiler.h"
#include "lowering/targets/cpu/machine.h"
#include "lowering/targets/cpu/microkernels/builder.h"
#include "lowering/targets/cpu/vector_math.h"

namespace tarry::lowering::cpu {
namespace {

class Generator final : public microkernels::Generator {
 public:
  Generator(const Target& target, const microkernels::VectorUnit& unit)
      : unit_(unit), generators_([target] { return make_kernel_compiler(target); }) {}

  const microkernels::VectorUnit& unit() const override { return unit_; }

  std::vector<std::string> generate(std::span<const microkernels::Microkernel> kernels) override {
    const std::scoped_lock lock(mutex_);
    const llvm::scope_exit finish([&] { generators_.finish(); });
    std::vector<std::shared_future<std::string>> coming;
    for (const microkernels::Microkernel& kernel : kernels)
      coming.push_back(generators_.add(translate(kernel)));
    std::vector<std::string> objects;
    objects.reserve(coming.size());
    for (const auto& code : coming) objects.push_back(code.get());
    return objects;
  }

 private:
  Translated translate(const microkernels::Microkernel& kernel) {
    mlir::OpBuilder builder(&context());
    const mlir::OwningOpRef module = mlir::ModuleOp::create(builder.getUnknownLoc());
    builder.setInsertionPointToStart(module.get().getBody());
    const std::string name = name_of(kernel);
    auto function = mlir::func::FuncOp::create(
        builder, builder.getUnknownLoc(), name,
        builder.getFunctionType({builder.getType<mlir::LLVM::LLVMPointerType>()}, {}));
    MicrokernelBuilder body(*function.addEntryBlock(), function.getLoc(), unit());

    std::visit([&](const auto& each) { emit(body, each); }, kernel);
    mlir::func::ReturnOp::create(body);

    Translated translated{.context = std::make_shared<llvm::LLVMContext>()};
    if (mlir::succeeded(expand_math(*module, unit())) && mlir::succeeded(convert_to_llvm(*module)))
      translated.module = mlir::translateModuleToLLVMIR(module.get(), *translated.context);
    if (!translated.module) fail("compile: internal error in the microkernel {}", name);
    return translated;
  }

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
  microkernels::VectorUnit unit_;
  Generators generators_;
  std::optional<mlir::MLIRContext> context_;
};

}  // namespace

std::shared_ptr<microkernels::Generator> make_microkernel_generator(
    const Target& target, const std::optional<microkernels::VectorUnit>& unit) {
  return std::make_shared<Generator>(target, unit ? *unit : Machine(target).vector_unit());
}

}  // namespace tarry::lowering::cpu
