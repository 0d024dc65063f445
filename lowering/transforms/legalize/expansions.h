#pragma once

#include "mlir_dialect/ops.h"

// Each writes simpler ops before its op, and returns the values that stand for the op's results.

namespace tarry::lowering {

llvm::SmallVector<mlir::Value> expand_attention(ir::AttentionOp op, int64_t block_queries);
mlir::Value expand_convolution(ir::ConvolutionOp op);
mlir::Value expand_matmul(ir::MatmulOp op);

/// Along each axis, how many neighbouring taps never meet the same element of the image.
Dims taps_that_lie_apart(const graph::Convolution& form);

}  // namespace tarry::lowering
