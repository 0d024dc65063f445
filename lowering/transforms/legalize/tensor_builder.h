#pragma once

#include <mlir/IR/Builders.h>

#include "mlir_dialect/ops.h"

namespace tarry::lowering {

/// Writes tensor ops as formulas.
class TensorBuilder {
 public:
  using Value = mlir::Value;

  explicit TensorBuilder(mlir::Operation* before) : b_(before->getLoc(), before) {}

  static Dims sizes(Value x) { return ir::type_of(x).sizes; }
  /// Of a dense tensor, `length` indices of `axis` from `start` on.
  static graph::Layout window(const Dims& sizes, size_t axis, int64_t start, int64_t length);

  Value constant(Dtype dtype, double value, const Dims& sizes = {});
  Value iota(const Dims& sizes);

  Value view(Value x, const graph::Layout& layout);
  Value reshape(Value x, const Dims& sizes) { return view(x, graph::Layout::dense(sizes)); }
  Value broadcast(Value x, const Dims& sizes);
  Value slice(Value x, size_t axis, int64_t start, int64_t length) {
    return view(x, window(sizes(x), axis, start, length));
  }
  /// Of the last two axes.
  Value transposed(Value x);
  Value update(Value base, const graph::Layout& layout, Value values);
  /// `base`, with `values` added through a layout.
  Value add_into(Value base, const graph::Layout& layout, Value values);

  /// The operands broadcast.
  Value map(graph::Op op, llvm::ArrayRef<Value> operands);
  Value convert(Value x, Dtype dtype);
  /// The axis stays, with size one.
  Value reduce(graph::Op op, Value x, size_t axis);
  Value matmul(Value a, Value b, Dtype result, bool tf32);

 private:
  mlir::RankedTensorType type(Dtype dtype, const Dims& sizes);

  mlir::ImplicitLocOpBuilder b_;
};

}  // namespace tarry::lowering
