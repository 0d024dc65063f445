#pragma once

#include <mlir/Dialect/Func/IR/FuncOps.h>

#include "mlir_dialect/ops.h"

// What a graph's function says about buffers. Its arguments are the inputs, then the scalars.
//
//   func.func @step(%w: tensor<4xf32> {tarry.donor, tarry.verdict = ...}, %lr: f32)
//       -> (tensor<4xf32> {tarry.previous = 0}) {
//     %0 = tarry.fusion ... {tarry.slots = [#tarry.slot<input 0>]} ...

namespace tarry::ir {

/// On an input: nothing outside the graph can reach its buffer afterwards.
inline constexpr llvm::StringLiteral kDonor = "tarry.donor";
/// On an input: its storage was updated in place and then dropped, as a last gradient is.
inline constexpr llvm::StringLiteral kSuperseded = "tarry.superseded";
/// On the function: donors are to be left alone.
inline constexpr llvm::StringLiteral kDonationOff = "tarry.donation_off";
/// On an offset: a number that it is known to be a multiple of.
inline constexpr llvm::StringLiteral kMultipleOf = "tarry.multiple_of";
/// On an output: the input that holds the previous value of the same storage.
inline constexpr llvm::StringLiteral kPrevious = "tarry.previous";
/// On an input, once buffers are assigned.
inline constexpr llvm::StringLiteral kVerdict = "tarry.verdict";
/// On a step, once buffers are assigned: the place of each result.
inline constexpr llvm::StringLiteral kSlots = "tarry.slots";
/// On the function, once buffers are assigned.
inline constexpr llvm::StringLiteral kArenaBytes = "tarry.arena_bytes";
/// On the function, if a memory limit has changed its plan: the footprint that it had before.
inline constexpr llvm::StringLiteral kUnlimitedBytes = "tarry.unlimited_bytes";
/// On a step that repeats an earlier one.
inline constexpr llvm::StringLiteral kRecomputes = "tarry.recomputes";
/// On a fusion, and then on its kernel, for a GPU.
inline constexpr llvm::StringLiteral kTiling = "tarry.tiling";
/// On a custom kernel, which has no body and an emitter of its own: its name, and its options.
inline constexpr llvm::StringLiteral kCallee = "tarry.callee";
inline constexpr llvm::StringLiteral kOptions = "tarry.options";
/// On a launch: it may run at once with the launch before it, and with those that that one joins.
inline constexpr llvm::StringLiteral kJoinsPrevious = "tarry.joins_previous";

mlir::Block::BlockArgListType inputs_of(mlir::func::FuncOp function);
mlir::MutableArrayRef<mlir::OpOperand> outputs_of(mlir::func::FuncOp function);

/// Whether `value` is an input whose buffer the graph may overwrite.
bool is_donor(mlir::Value value);

/// A number that an offset is known to be a multiple of.
int64_t multiple_of(mlir::Value offset);

/// The previous value of an output's storage, or null.
mlir::BlockArgument previous_of(mlir::OpOperand& output);

/// Fails unless every op is a step and every output is a result of its own, as fusion leaves them.
mlir::LogicalResult verify_steps(mlir::func::FuncOp function);

/// Erases the ops that have no use and no effect.
void erase_dead_ops(mlir::func::FuncOp function);

/// Null before buffers are assigned.
SlotAttr slot_of(mlir::Value value);

}  // namespace tarry::ir
