#pragma once

#include <memory>
#include <optional>
#include <string>

#include <mlir/IR/BuiltinOps.h>

#include "lowering/codegen/kernel_plan.h"

namespace llvm {
class LLVMContext;
class Module;
}  // namespace llvm

namespace tarry::lowering {

/// How far to take a kernel.
enum class Form : uint8_t { Mlir, LlvmIr, Assembly, Code };

/// A kernel as LLVM IR. It shares nothing with another, so any thread may take it.
struct Translated {
  std::shared_ptr<llvm::LLVMContext> context;
  std::shared_ptr<llvm::Module> module;
};

/// What differs between targets in a kernel: the loop around its body, and the way to machine code.
class KernelCompiler {
 public:
  KernelCompiler();
  virtual ~KernelCompiler() = default;

  /// Compiles a module that holds one kernel, and destroys it. Nothing after a diagnostic.
  std::optional<std::string> compile(mlir::ModuleOp module, Form form);
  /// The first half of that, and then the second: to assembly or to code.
  std::optional<Translated> translate(mlir::ModuleOp module);
  virtual std::string generate(llvm::Module& module, Form form) = 0;

  /// How many independent pieces a launch over `extents` comes in.
  virtual int64_t pieces(const KernelPlan& plan, llvm::ArrayRef<int64_t> extents) const = 0;

 protected:
  mlir::DialectRegistry& dialects() { return dialects_; }

 private:
  /// Replaces the kernel by a function that convert_to_llvm() can take.
  virtual mlir::LogicalResult emit(mlir::ModuleOp module) = 0;
  mlir::LogicalResult load_and_emit(mlir::ModuleOp module);

  mlir::DialectRegistry dialects_;
};

}  // namespace tarry::lowering
