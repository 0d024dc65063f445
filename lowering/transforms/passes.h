#pragma once

#include <mlir/Dialect/Func/IR/FuncOps.h>
#include <mlir/IR/BuiltinOps.h>

#include "lowering/transforms/fusion/options.h"
#include "mlir_dialect/ops.h"

// The stages of lowering that are not written for one target. Each back end lists them in its
// order.

namespace tarry::lowering {

class Backend;

/// Rewrites in simpler ops each attention, convolution and matmul that no thunk takes, in 16 bits
/// or widened. Attention's expansion takes `block_queries` queries at a time. With `thin_ops`,
/// it also rewrites the large matmuls that have two tiny sides, and the transposed convolutions
/// that make very few channels.
mlir::LogicalResult expand(mlir::func::FuncOp function, const Backend& backend,
                           int64_t block_queries, bool thin_ops);

/// Converts to float32 the 16-bit operands of each such op that no thunk takes as it is. This comes
/// after simplify(), so that what a graph rounds does not depend on the target.
mlir::LogicalResult widen(mlir::func::FuncOp function, const Backend& backend);

/// Lets attention write each result in the order that its readers want, if a thunk takes that.
mlir::LogicalResult place_attention(mlir::func::FuncOp function, const Backend& backend);

/// The most elements that one accumulation should take. A longer one is split in two kernels.
using LongestRun = int64_t (*)(ir::Space space);

/// Whether a scatter runs by sorting its index, and so can sum its values apart. Null for never.
using SortsScatter = bool (*)(ir::Space space);

/// The part of simplify() that only folds, and composes views.
mlir::LogicalResult compose_views(mlir::func::FuncOp function);

/// Runs the matmul of a language model's head, a loss over its rows and their gradients a block of
/// rows at a time, so that the logits never exist whole. A block has at least `least_rows`.
mlir::LogicalResult block_rows(mlir::func::FuncOp function, int64_t least_rows);

/// Makes and applies the gradient of an outsized weight a block of rows at a time, where only the
/// weight's update reads it.
mlir::LogicalResult block_updates(mlir::func::FuncOp function);

/// Folds, composes views, and rewrites for memory: matmuls, scatters and slices add in place.
mlir::LogicalResult simplify(mlir::func::FuncOp function, LongestRun longest_run,
                             SortsScatter sorts_scatter);

using WantsChannelsLast = bool (*)(ir::ConvolutionOp);

/// Lets the `wanted` convolutions run with their channels last, if a thunk takes them so, and with
/// them the ops in between. Ops on a permuted input may run in its order too. Then it simplifies
/// again.
mlir::LogicalResult choose_layouts(mlir::func::FuncOp function, const Backend& backend,
                                   LongestRun longest_run, WantsChannelsLast wanted);

/// For a weight that many small matmuls use: transposes it once, and merges those that add to its
/// gradient.
mlir::LogicalResult share_matmuls(mlir::func::FuncOp function);

/// Replaces each reduction that repeats an earlier one by that one's result.
mlir::LogicalResult share_reductions(mlir::func::FuncOp function);

/// Moves each gather of a few elements above the elementwise ops that it picks from.
mlir::LogicalResult hoist_gathers(mlir::func::FuncOp function);

/// Gives a buffer to each value that must have one, and turns library ops into custom calls.
/// Afterwards a view is only ever a way in which some op reads a buffer or a generated value.
mlir::LogicalResult materialize(mlir::func::FuncOp function, const Backend& backend);

/// Lets a matmul of 16-bit floats add its bias and round, so that its float32 sums are never
/// stored.
mlir::LogicalResult fold_rounding(mlir::func::FuncOp function, const Backend& backend);

/// Lets a matmul or a convolution round a float32 weight as it reads it, and write that weight's
/// gradient in float32, so that neither has a 16-bit copy.
mlir::LogicalResult fold_casts(mlir::func::FuncOp function, const Backend& backend);

/// Starts each row of a large matmul's temporaries at a multiple of 16 bytes.
mlir::LogicalResult pad_rows(mlir::func::FuncOp function, const Backend& backend);

/// Gathers the remaining tensor ops into fusions, which leaves only steps. Donors have no say.
mlir::LogicalResult fuse(mlir::func::FuncOp function, FusionOptions options);

/// Lets a matmul add its bias, where that is all that a fusion does with its result.
mlir::LogicalResult fold_bias(mlir::func::FuncOp function, const Backend& backend);

/// Orders the steps so that memory stays low and readers come before whoever overwrites. A step
/// leaves the user's order to free memory only if it frees `least_bytes_to_hurry`.
mlir::LogicalResult schedule(mlir::func::FuncOp function, int64_t least_bytes_to_hurry);

/// Roughly what a kind of device does while it moves one byte, and what a step costs it to start.
struct Rates {
  int operations_per_byte = 1;
  int flops_per_byte = 1;
  int half_flops_per_byte = 1;
  int bytes_per_step = 0;
};

/// For a function whose buffers are assigned. Its outputs take memory from its start, and this wins
/// that memory back, as far as repeating its cheapest steps can.
mlir::LogicalResult trim_memory(mlir::func::FuncOp function, const Rates& rates);

/// For a function whose buffers are assigned. If its footprint is more than `room`, it is scheduled
/// again, and then repeats steps in place of keeping their results, until it fits or cannot shrink.
mlir::LogicalResult fit_memory(mlir::func::FuncOp function, int64_t room, const Rates& rates);

}  // namespace tarry::lowering
