#pragma once

#include <mlir/IR/BuiltinOps.h>

namespace tarry::lowering {

/// The dialects that emitted code is written in.
void register_emit_dialects(mlir::DialectRegistry& registry);

/// Converts emitted code to the LLVM dialect.
mlir::LogicalResult convert_to_llvm(mlir::ModuleOp module);

}  // namespace tarry::lowering
