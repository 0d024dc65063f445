#pragma once

#include "lowering/codegen/kernel_plan.h"

namespace tarry::lowering::cpu {

/// How often a kernel goes over its sequential axes, and what it does not compute twice.
struct Sweeps {
  explicit Sweeps(const KernelPlan& plan);

  /// A slow value of a row, which one pass leaves on the stack for the later sweeps.
  struct Kept {
    mlir::Value value;
    size_t pass;
  };

  /// The iteration stores need nothing of the last pass, so they are made in it.
  bool stores_in_last_pass = false;
  llvm::SmallVector<Kept> kept;
};

}  // namespace tarry::lowering::cpu
