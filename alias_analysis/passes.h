#pragma once

#include <mlir/Dialect/Func/IR/FuncOps.h>

#include "alias_analysis/arena.h"

// The three stages of donation, in order. Each takes a graph whose ops are all steps, scheduled.

namespace tarry::alias {

/// Adds the copies without which a tie, or an output's claim to its own storage's buffer, would
/// destroy a value that is still needed. No later stage adds any.
mlir::LogicalResult insert_copies(mlir::func::FuncOp function);

/// Gives every result a slot, every input a verdict, and the function the size of its arena.
mlir::LogicalResult assign_buffers(mlir::func::FuncOp function, Packing packing);

/// Replays the finished plan and fails if any step could read or leave a wrong value. It shares no
/// reasoning with the stages that it checks.
mlir::LogicalResult check_plan(mlir::func::FuncOp function);

}  // namespace tarry::alias
