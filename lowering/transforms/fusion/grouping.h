#pragma once

#include <optional>
#include <vector>

#include <mlir/Dialect/Func/IR/FuncOps.h>

#include "lowering/transforms/fusion/domain.h"
#include "lowering/transforms/fusion/options.h"

namespace tarry::lowering {

/// The ops of one future step.
struct Group {
  /// In their order in the function.
  llvm::SmallVector<mlir::Operation*, 1> ops;
  /// Nothing for an op that is a step already.
  std::optional<Domain> domain;
};

/// Decides what fuses with what. The groups come in an order in which they can run.
///
/// Views and generated values belong to no group: they are folded into each op that reads them.
std::vector<Group> group_ops(mlir::func::FuncOp function, FusionOptions options);

}  // namespace tarry::lowering
