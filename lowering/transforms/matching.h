#pragma once

#include "mlir_dialect/ops.h"

namespace tarry::lowering {

/// The one op that reads `value`, perhaps under another shape, if it is that primitive.
inline ir::MapOp sole_reader(mlir::Value value, graph::Op primitive) {
  if (!value.hasOneUse()) return nullptr;
  auto view = mlir::dyn_cast<ir::ViewOp>(*value.user_begin());
  if (view && ir::access_to(view).is_whole()) return sole_reader(view, primitive);
  auto map = mlir::dyn_cast<ir::MapOp>(*value.user_begin());
  return map && map.getPrimitive() == primitive ? map : nullptr;
}

/// Whether a library may add the bias and round, which it cannot if another op reads the sums.
inline bool may_be_epilogue(ir::MapOp rounding) {
  auto sum = ir::access_to(rounding.getInputs()[0]).tensor.getDefiningOp<ir::MapOp>();
  return rounding.getPrimitive() == graph::Op::Convert && sum &&
         sum.getPrimitive() == graph::Op::Add &&
         llvm::any_of(sum.getInputs(), [](mlir::Value term) {
           return ir::access_to(term).tensor.getDefiningOp<ir::LibraryOpInterface>() != nullptr;
         });
}

}  // namespace tarry::lowering
