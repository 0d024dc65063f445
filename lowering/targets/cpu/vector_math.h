#pragma once

#include <mlir/IR/BuiltinOps.h>

#include "executable/microkernels.h"

namespace tarry::lowering::cpu {

/// Expands float32's exp, log, tanh and erf into polynomials, which fuse with the code around them.
/// The other functions, and float64's, are calls of a library on whole vectors.
mlir::LogicalResult expand_math(mlir::ModuleOp module, const microkernels::VectorUnit& unit);

}  // namespace tarry::lowering::cpu
