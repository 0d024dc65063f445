#include "lowering/codegen/kernel_compiler.h"

#include <llvm/IR/Module.h>
#include <llvm/Support/ScopedPrinter.h>
#include <mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h>
#include <mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h>
#include <mlir/Target/LLVMIR/Export.h>

#include "lowering/codegen/to_llvm.h"

namespace tarry::lowering {

KernelCompiler::KernelCompiler() {
  register_emit_dialects(dialects_);
  mlir::registerBuiltinDialectTranslation(dialects_);
  mlir::registerLLVMDialectTranslation(dialects_);
}

mlir::LogicalResult KernelCompiler::load_and_emit(mlir::ModuleOp module) {
  // Loaded only now, so that a graph whose kernels are all known does not pay for them.
  module.getContext()->appendDialectRegistry(dialects_);
  module.getContext()->loadAllAvailableDialects();
  return emit(module);
}

std::optional<Translated> KernelCompiler::translate(mlir::ModuleOp module) {
  if (mlir::failed(load_and_emit(module)) || mlir::failed(convert_to_llvm(module)))
    return std::nullopt;
  Translated result{.context = std::make_shared<llvm::LLVMContext>()};
  result.module = mlir::translateModuleToLLVMIR(module, *result.context);
  return result.module ? std::optional(std::move(result)) : std::nullopt;
}

std::optional<std::string> KernelCompiler::compile(mlir::ModuleOp module, Form form) {
  if (form == Form::Mlir) {
    if (mlir::failed(load_and_emit(module))) return std::nullopt;
    return llvm::to_string(module);
  }
  const std::optional<Translated> kernel = translate(module);
  if (!kernel) return std::nullopt;
  return form == Form::LlvmIr ? llvm::to_string(*kernel->module) : generate(*kernel->module, form);
}

}  // namespace tarry::lowering
