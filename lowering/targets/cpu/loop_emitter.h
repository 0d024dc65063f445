#pragma once

#include <mlir/IR/BuiltinOps.h>

#include "executable/microkernels.h"

namespace tarry::lowering::cpu {

/// Replaces each kernel of `module` by a function of the same name, with the signature of
/// runtime::cpu::KernelFunction, in the scf, vector, arith and math dialects.
mlir::LogicalResult emit_loops(mlir::ModuleOp module, const microkernels::VectorUnit& unit);

}  // namespace tarry::lowering::cpu
