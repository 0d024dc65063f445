#pragma once

#include "lowering/codegen/lane_builder.h"

namespace tarry::lowering {

/// The values that a loop carries from one iteration to the next.
using Carried = llvm::SmallVector<mlir::Value, 2>;

/// Makes no loop where the bounds show that there is at most one iteration.
Carried emit_loop(LaneBuilder& b, mlir::Value begin, mlir::Value end, int64_t step,
                  const Carried& carried, llvm::function_ref<Carried(mlir::Value, Carried)> body);

/// Goes round for as long as `condition` holds.
Carried emit_while(LaneBuilder& b, const Carried& carried,
                   llvm::function_ref<mlir::Value(const Carried&)> condition,
                   llvm::function_ref<Carried(const Carried&)> body);

/// A null condition always holds.
void emit_if(LaneBuilder& b, mlir::Value condition, llvm::function_ref<void()> body);
void emit_if_else(LaneBuilder& b, mlir::Value condition, llvm::function_ref<void()> then,
                  llvm::function_ref<void()> otherwise);

/// What `body` gives if the condition holds, and otherwise `skipped`.
Carried emit_if(LaneBuilder& b, mlir::Value condition, const Carried& skipped,
                llvm::function_ref<Carried()> body);

/// What `body` gives if the condition holds, and otherwise zero.
mlir::Value emit_or_zero(LaneBuilder& b, mlir::Value condition, mlir::Type type,
                         llvm::function_ref<mlir::Value()> body);

/// The conjunction of two conditions, either of which may be null.
mlir::Value emit_both(LaneBuilder& b, mlir::Value first, mlir::Value second);

}  // namespace tarry::lowering
