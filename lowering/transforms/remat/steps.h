#pragma once

#include <span>

#include <mlir/Dialect/Func/IR/FuncOps.h>

#include "lowering/transforms/passes.h"
#include "lowering/transforms/remat/planner.h"

// Between a scheduled function and the planner.

namespace tarry::lowering::remat {

StepGraph step_graph_of(mlir::func::FuncOp function, const Rates& rates);

/// Adds the repeats of a plan's `order`. A step that is left with no reader is erased, which makes
/// its repeat a move.
void repeat_steps(mlir::func::FuncOp function, const StepGraph& graph, std::span<const int> order);

}  // namespace tarry::lowering::remat
