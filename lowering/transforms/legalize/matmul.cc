#include "lowering/transforms/legalize/expansions.h"
#include "lowering/transforms/legalize/tensor_builder.h"

namespace tarry::lowering {
namespace {

/// On every target, a long sum of columns whose length is a multiple of this splits evenly.
constexpr int64_t kEvenDepth = 1024;

}  // namespace

// A kernel of multiplications and a sum, where no library multiplies the dtype.
//
// The terms far outnumber the operands, so they should not be stored. They would be if a long sum
// were split with a remainder, for two kernels would then read them. So the remainder is split off
// here, from the operands.
mlir::Value expand_matmul(ir::MatmulOp op) {
  TensorBuilder b(op);
  const Dims result = TensorBuilder::sizes(op);
  const int64_t count = graph::product(result, 0, result.size() - 2);
  const int64_t depth = TensorBuilder::sizes(op.getLhs()).back();
  const mlir::Value lhs = b.reshape(op.getLhs(), {count, result[result.size() - 2], depth, 1});
  const mlir::Value rhs = b.reshape(op.getRhs(), {count, 1, depth, result.back()});
  const auto sum_of_terms = [&](int64_t first, int64_t length) {
    constexpr size_t kDepth = 2;
    const mlir::Value terms = b.map(
        graph::Op::Mul, {b.slice(lhs, kDepth, first, length), b.slice(rhs, kDepth, first, length)});
    return b.reduce(graph::Op::Sum, terms, kDepth);
  };

  const int64_t even = depth < kEvenDepth ? depth : depth - depth % kEvenDepth;
  mlir::Value sum = sum_of_terms(0, even);
  if (even < depth) sum = b.map(graph::Op::Add, {sum, sum_of_terms(even, depth - even)});
  const mlir::Value matmul = b.reshape(sum, result);
  return op.getBase() ? b.map(graph::Op::Add, {op.getBase(), matmul}) : matmul;
}

}  // namespace tarry::lowering
