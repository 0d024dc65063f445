#pragma once

#include "mlir_dialect/annotations.h"
#include "mlir_dialect/ops.h"

namespace tarry::lowering {

/// Whether `test` holds for a use of `tensor` by an op that is no view, directly or through one.
inline bool any_read(mlir::Value tensor, llvm::function_ref<bool(mlir::OpOperand&)> test) {
  return llvm::any_of(tensor.getUses(), [&](mlir::OpOperand& use) {
    auto view = mlir::dyn_cast<ir::ViewOp>(use.getOwner());
    return view ? any_read(view, test) : test(use);
  });
}

inline bool is_tied(mlir::OpOperand& use) {
  return llvm::any_of(use.getOwner()->getResults(),
                      [&](mlir::Value result) { return ir::tie_of(result) == &use; });
}

inline bool is_returned(mlir::OpOperand& use) {
  return mlir::isa<mlir::func::ReturnOp>(use.getOwner());
}

}  // namespace tarry::lowering
