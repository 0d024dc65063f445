#pragma once

#include <mlir/IR/BuiltinOps.h>

namespace tarry::lowering::cpu {

/// Expands float32's exp, log, tanh and erf into polynomials, which vectorise. The other functions
/// go to libm, one lane at a time: the polynomials for them lose accuracy on some arguments.
mlir::LogicalResult expand_math(mlir::ModuleOp module);

}  // namespace tarry::lowering::cpu
