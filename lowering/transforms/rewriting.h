#pragma once

#include <mlir/IR/Matchers.h>
#include <mlir/IR/PatternMatch.h>

#include "mlir_dialect/ops.h"

// What the simplifier's patterns share.

namespace tarry::lowering {

inline mlir::Value reshaped(mlir::Value value, const Dims& sizes, mlir::OpBuilder& builder) {
  return builder.createOrFold<ir::ViewOp>(value.getLoc(), value, graph::Layout::dense(sizes));
}

/// The op that makes all of `value`, perhaps under another shape, for this one use.
template <typename Op>
Op sole_producer(mlir::Value value) {
  const ir::Access access = ir::access_to(value);
  if (!access.is_whole() || !value.hasOneUse() || !access.tensor.hasOneUse()) return nullptr;
  return access.tensor.getDefiningOp<Op>();
}

/// The operand of `value`, if that is a conversion from a 16-bit float to float32.
inline mlir::Value widened_from(mlir::Value value) {
  auto map = value.getDefiningOp<ir::MapOp>();
  if (!map || map.getPrimitive() != graph::Op::Convert) return nullptr;
  const Dtype from = ir::type_of(map.getInputs()[0]).dtype;
  return graph::is_half(from) && ir::type_of(value).dtype == kFloat32 ? map.getInputs()[0]
                                                                      : nullptr;
}

/// The matmul that makes `term`, perhaps by way of a widening, if it could add into a sum instead.
inline ir::MatmulOp matmul_behind(mlir::Value term) {
  auto conversion = sole_producer<ir::MapOp>(term);
  const mlir::Value narrow = conversion ? widened_from(conversion) : nullptr;
  auto matmul = sole_producer<ir::MatmulOp>(narrow ? narrow : term);
  return matmul && !matmul.getBase() ? matmul : nullptr;
}

/// Only a float constant counts, and only positive zero.
inline bool is_zeros(mlir::Value value) {
  return mlir::matchPattern(value, mlir::m_PosZeroFloat());
}

}  // namespace tarry::lowering
