#pragma once

#include <mlir/IR/BuiltinOps.h>

namespace tarry::lowering::cpu {

/// Replaces each kernel of `module` by a function of the same name, with the signature of
/// runtime::cpu::KernelFunction, in the scf, vector, arith and math dialects.
mlir::LogicalResult emit_loops(mlir::ModuleOp module, unsigned vector_bits);

}  // namespace tarry::lowering::cpu
