#pragma once

#include <mlir/Dialect/Func/IR/FuncOps.h>
#include <mlir/IR/BuiltinOps.h>

#include "mlir_dialect/access.h"

// The stages of lowering that every target has. pipeline.cc gives their order.

namespace tarry::lowering {

struct Expansion {
  /// How many queries attention takes at a time.
  int64_t block_queries;
  bool library_convolves;
};

/// Rewrites in simpler ops what the target has no library for: attention, some or all
/// convolutions, and products of other dtypes than float32.
mlir::LogicalResult expand(mlir::func::FuncOp function, Expansion expansion);

/// The most elements that one accumulation should take. A longer one is split in two kernels.
using LongestRun = int64_t (*)(ir::Space space);

/// Folds, composes views, and rewrites for memory: products and scatters add in place.
mlir::LogicalResult simplify(mlir::func::FuncOp function, LongestRun longest_run);

/// Gives a buffer to each value that must have one, and turns products into library steps.
/// Afterwards a view is only ever a way in which some op reads a buffer or a generated value.
mlir::LogicalResult materialize(mlir::func::FuncOp function);

/// Gathers the remaining tensor ops into fusions, which leaves only steps. Donors have no say.
mlir::LogicalResult fuse(mlir::func::FuncOp function);

/// Orders the steps so that memory stays low and readers come before whoever overwrites. A step
/// leaves the user's order to free memory only if it frees `least_bytes_to_hurry`.
mlir::LogicalResult schedule(mlir::func::FuncOp function, int64_t least_bytes_to_hurry);

}  // namespace tarry::lowering
