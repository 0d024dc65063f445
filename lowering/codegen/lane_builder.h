#pragma once

#include <cstdint>

#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/IR/Builders.h>
#include <mlir/IR/TypeUtilities.h>

#include "graph/dtype_table.h"
#include "graph/op_table.h"

namespace tarry::microkernels {
struct VectorUnit;
}

namespace tarry::lowering {

class LaneBuilder;

/// A target's instructions between float32 and the bits of a 16-bit float, which are the low ones
/// of an int32. They round to nearest even. Of a NaN they need keep nothing but that it is one.
struct HalfInstructions {
  mlir::Value (*narrow)(LaneBuilder& b, mlir::Value real, mlir::Type half);
  mlir::Value (*widen_float16)(LaneBuilder& b, mlir::Value bits);
};

/// Builds arithmetic on values that are either one scalar for all lanes or a vector of lanes.
/// A scalar is widened only when it meets a vector, so uniform work stays scalar.
class LaneBuilder : public mlir::ImplicitLocOpBuilder {
 public:
  using ImplicitLocOpBuilder::ImplicitLocOpBuilder;

  /// Zero for a scalar.
  static int lanes_of(mlir::Value value);
  /// `element`, or a vector of it unless `lanes` is zero.
  static mlir::Type with_lanes(mlir::Type element, int lanes);

  mlir::Value constant(mlir::Type type, graph::Word word);
  mlir::Value integer(mlir::Type type, int64_t value) { return constant(type, value); }
  mlir::Value integer(int64_t value) { return integer(getI64Type(), value); }
  mlir::Value real(mlir::Type type, double value);
  /// 0, 1, ..., lanes - 1.
  mlir::Value lane_numbers(mlir::Type element, int lanes);
  mlir::Value widen(mlir::Value value, int lanes);
  /// The same number in a wider or narrower type of its category.
  mlir::Value resize(mlir::Value value, mlir::Type element);

  /// The lanes that `picks` names, counting through `first` and then through `second`.
  mlir::Value shuffle(mlir::Value first, mlir::Value second, llvm::ArrayRef<int64_t> picks);

  /// `number` modulo `base`. The quotient is left in `number`.
  mlir::Value take_digit(mlir::Value& number, mlir::Value base);

  /// An elementwise primitive, with a result of `element` type.
  mlir::Value apply(graph::Op op, mlir::Type element, llvm::ArrayRef<mlir::Value> operands);
  /// The same for a result of the last operand's type.
  mlir::Value apply(graph::Op op, llvm::ArrayRef<mlir::Value> operands);

  /// The value that a reduction starts from.
  mlir::Value neutral(graph::Op reduction, mlir::Type type);
  /// Folds the lanes of a vector into a scalar, in a fixed tree.
  mlir::Value fold_lanes(graph::Op combiner, mlir::Value vector);

  /// Without them, 16-bit floats are converted by integer arithmetic.
  const HalfInstructions* half_instructions = nullptr;
  /// Null unless the target is a CPU.
  const microkernels::VectorUnit* cpu = nullptr;
};

}  // namespace tarry::lowering
