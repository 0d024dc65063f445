#pragma once

#include <mlir/IR/BuiltinOps.h>

#include "executable/microkernels.h"

namespace tarry::lowering::cpu {

/// Replaces each transcendental function by calls of SLEEF, on whole vectors. A scalar
/// goes in a vector too, so that a value has the same bits in any kernel.
void call_vector_library(mlir::ModuleOp module, const microkernels::VectorUnit& unit);

}  // namespace tarry::lowering::cpu
