#pragma once

#include <mlir/IR/BuiltinOps.h>

namespace tarry::lowering {

/// Replaces each transcendental function by a call for each lane, to `prefix` and C's name for it.
void call_library(mlir::ModuleOp module, llvm::StringRef prefix);

}  // namespace tarry::lowering
