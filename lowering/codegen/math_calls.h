#pragma once

#include <mlir/Dialect/LLVMIR/LLVMDialect.h>
#include <mlir/IR/BuiltinOps.h>

namespace tarry::lowering {

/// Whether it is a function that no target has an instruction for, and then C's name for it.
bool needs_call(mlir::Operation* op);
llvm::StringRef c_name(mlir::Operation* op);

/// Of a library's function whose arguments have the type of its result.
mlir::LLVM::LLVMFuncOp declare_function(mlir::ModuleOp module, const std::string& name,
                                        mlir::Type type, unsigned arguments);

/// Replaces each transcendental function by a call for each lane, to `prefix` and C's name for it.
void call_library(mlir::ModuleOp module, llvm::StringRef prefix);

}  // namespace tarry::lowering
