#include <mlir/IR/PatternMatch.h>

#include "lowering/expand/expansions.h"
#include "lowering/expand/tensor_builder.h"
#include "lowering/passes.h"

namespace tarry::lowering {
namespace {

/// The library plans in 32-bit arithmetic.
constexpr int64_t kMaxLibraryBytes = INT32_MAX;

/// On every target, a long sum of columns whose length is a multiple of this splits evenly.
constexpr int64_t kEvenDepth = 1024;

bool suits_library(ir::ConvolutionOp op) {
  const graph::Convolution form = op.getConvolution();
  const auto is_small = [](const Dims& sizes) {
    return graph::Type{.sizes = sizes}.bytes() <= kMaxLibraryBytes;
  };
  // Its kernels count on every place of the window to meet the image.
  const auto meets_image = [&](size_t axis) {
    return form.padding[axis] < form.reach(axis) &&
           form.dilation[axis] <= form.sizes[graph::Convolution::kImage][axis + 2];
  };
  return op.getType().getElementType().isF32() && llvm::all_of(form.sizes, is_small) &&
         llvm::all_of(llvm::seq(form.rank()), meets_image);
}

/// A kernel of products and a sum, where no library multiplies the dtype.
///
/// The terms far outnumber the operands, so they should not be stored. They would be if a long sum
/// were split with a remainder, for two kernels would then read them. So the remainder is split off
/// here, from the operands.
mlir::Value expand_product(ir::MatmulOp op) {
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
  const mlir::Value product = b.reshape(sum, result);
  return op.getBase() ? b.map(graph::Op::Add, {op.getBase(), product}) : product;
}

}  // namespace

mlir::LogicalResult expand(mlir::func::FuncOp function, Expansion expansion) {
  mlir::IRRewriter rewriter(function.getContext());
  for (auto op : llvm::to_vector(function.getOps<ir::AttentionOp>())) {
    rewriter.replaceOp(op, expand_attention(op, expansion.block_queries));
  }
  for (auto op : llvm::to_vector(function.getOps<ir::ConvolutionOp>())) {
    if (!expansion.library_convolves || !suits_library(op))
      rewriter.replaceOp(op, expand_convolution(op));
  }
  for (auto op : llvm::to_vector(function.getOps<ir::MatmulOp>())) {
    if (!op.getType().getElementType().isF32()) rewriter.replaceOp(op, expand_product(op));
  }
  return mlir::success();
}

}  // namespace tarry::lowering
