#pragma once

#include <mlir/Dialect/Func/IR/FuncOps.h>

#include "graph/convolution.h"

namespace tarry::lowering::cpu {

/// Whether it has long rows and so few channels that a vector of them would be mostly idle. A blur,
/// an edge filter and a resampler are such.
bool is_narrow(const graph::Convolution& form);

/// Rewrites each of those as products and their sums, whose lanes run along a row.
mlir::LogicalResult expand_narrow_convolutions(mlir::func::FuncOp function);

}  // namespace tarry::lowering::cpu
