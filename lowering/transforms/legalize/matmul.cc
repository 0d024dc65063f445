#include "lowering/transforms/legalize/expansions.h"
#include "lowering/transforms/legalize/tensor_builder.h"

namespace tarry::lowering {
namespace {

/// On every target, a long sum of columns whose length is a multiple of this splits evenly.
constexpr int64_t kEvenDepth = 1024;

}  // namespace

// A kernel of multiplications and a sum. Operands of 16 bits are widened after their broadcast,
// which keeps the conversion in that kernel.
//
// Each chunk of a long sum stores a partial result. An uneven depth might be cut into many short
// chunks, so its remainder is split off here.
mlir::Value expand_matmul(ir::MatmulOp op) {
  TensorBuilder b(op);
  const auto [dtype, result] = ir::type_of(op.getType());
  const Dtype wide = graph::widened(dtype);
  const int64_t count = graph::product(result, 0, result.size() - 2);
  const int64_t rows = result[result.size() - 2];
  const int64_t depth = TensorBuilder::sizes(op.getLhs()).back();
  const mlir::Value lhs = b.reshape(op.getLhs(), {count, rows, depth, 1});
  const mlir::Value rhs = b.reshape(op.getRhs(), {count, 1, depth, result.back()});
  const auto sum_of_terms = [&](int64_t first, int64_t length) {
    constexpr size_t kDepth = 2;
    const auto factor = [&](mlir::Value operand) {
      const mlir::Value part = b.slice(operand, kDepth, first, length);
      return b.convert(b.broadcast(part, {count, rows, length, result.back()}), wide);
    };
    return b.reduce(graph::Op::Sum, b.map(graph::Op::Mul, {factor(lhs), factor(rhs)}), kDepth);
  };

  const int64_t even = depth < kEvenDepth ? depth : depth - depth % kEvenDepth;
  mlir::Value sum = sum_of_terms(0, even);
  if (even < depth) sum = b.map(graph::Op::Add, {sum, sum_of_terms(even, depth - even)});
  sum = b.reshape(sum, result);
  if (op.getBase()) sum = b.map(graph::Op::Add, {b.convert(op.getBase(), wide), sum});
  return b.convert(sum, dtype);
}

}  // namespace tarry::lowering
