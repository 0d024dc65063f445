#pragma once

#include <mlir/IR/BuiltinOps.h>

#include "executable/microkernels.h"
#include "lowering/codegen/lane_builder.h"

namespace tarry::lowering::cpu {

/// Expands float32's exp, log, tanh and erf into polynomials, which fuse with the code around them.
/// The other functions, and float64's, are calls of a library on whole vectors.
mlir::LogicalResult expand_math(mlir::ModuleOp module, const microkernels::VectorUnit& unit);

/// The exponential of float32s that are not positive, in half the instructions and within 2e-7 of
/// the true value. What would be subnormal may be zero.
mlir::Value exp_of_negative(LaneBuilder& b, mlir::Value x);

}  // namespace tarry::lowering::cpu
