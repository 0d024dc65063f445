#pragma once

#include "mlir_dialect/ops.h"

namespace tarry::lowering::cuda {

class CustomKernelBuilder;
class Expr;

/// Adds the function of a kernel that names a callee.
mlir::LogicalResult emit_custom_kernel(ir::KernelOp kernel);

// Each emits what a block does with one piece.
void emit_sort_tiles(CustomKernelBuilder& kernel, Expr piece);
void emit_merge_runs(CustomKernelBuilder& kernel, Expr piece);
void emit_scan_chunks(CustomKernelBuilder& kernel, Expr piece);
void emit_sum_segments(CustomKernelBuilder& kernel, Expr piece);
void emit_scatter_segments(CustomKernelBuilder& kernel, Expr piece);

}  // namespace tarry::lowering::cuda
