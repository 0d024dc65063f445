#pragma once

#include <mlir/IR/BuiltinOps.h>

namespace tarry::lowering::cpu {

/// Replaces each transcendental function by calls of SLEEF, on whole vectors of that size. A scalar
/// goes in a vector too, so that a value has the same bits in any kernel.
void call_vector_library(mlir::ModuleOp module, int64_t vector_bytes);

}  // namespace tarry::lowering::cpu
