#include "lowering/transforms/legalize/expansions.h"
#include "lowering/transforms/legalize/tensor_builder.h"

namespace tarry::lowering {

// A kernel of multiplications and a sum. The terms are never stored.
mlir::Value expand_matmul(ir::MatmulOp op) {
  TensorBuilder b(op);
  const Dims result = TensorBuilder::sizes(op);
  const int64_t count = graph::product(result, 0, result.size() - 2);
  const int64_t depth = TensorBuilder::sizes(op.getLhs()).back();
  const mlir::Value lhs = b.reshape(op.getLhs(), {count, result[result.size() - 2], depth, 1});
  const mlir::Value rhs = b.reshape(op.getRhs(), {count, 1, depth, result.back()});
  constexpr size_t kDepth = 2;
  const mlir::Value sum = b.reduce(graph::Op::Sum, b.map(graph::Op::Mul, {lhs, rhs}), kDepth);
  const mlir::Value matmul = b.reshape(sum, result);
  return op.getBase() ? b.map(graph::Op::Add, {op.getBase(), matmul}) : matmul;
}

}  // namespace tarry::lowering
