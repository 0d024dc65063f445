#include <mlir/Transforms/GreedyPatternRewriteDriver.h>

#include "lowering/transforms/accumulation.h"
#include "lowering/transforms/long_reductions.h"
#include "lowering/transforms/passes.h"
#include "lowering/transforms/rewriting.h"

namespace tarry::lowering {
namespace {

using graph::Layout;
using mlir::LogicalResult;
using mlir::PatternRewriter;
using mlir::Value;

/// The longest chain of updates that is searched for full coverage. The search is quadratic.
constexpr size_t kLongestChain = 512;
/// The most readers that are moved past an update. Each may move past every update of a chain.
constexpr unsigned kMaxParts = 8;

Value transposed(Value matrix, PatternRewriter& rewriter) {
  const Layout dense = Layout::dense(ir::type_of(matrix).sizes);
  return ir::ViewOp::create(rewriter, matrix.getLoc(), matrix,
                            dense.transposed(dense.rank() - 2, dense.rank() - 1));
}

/// (a b)^T -> b^T a^T, so that a weight's gradient is born in the weight's layout.
LogicalResult transpose_of_matmul(ir::ViewOp view, PatternRewriter& rewriter) {
  auto matmul = view.getBase().getDefiningOp<ir::MatmulOp>();
  if (!matmul || matmul.getBase() || !matmul->hasOneUse() || view.getOffset()) {
    return mlir::failure();
  }
  const Layout dense = Layout::dense(ir::type_of(matmul.getType()).sizes);
  const Layout flipped = dense.transposed(dense.rank() - 2, dense.rank() - 1);
  const Layout layout = view.getLayout().getValue();
  if (layout.is_contiguous() || layout.coalesced() != flipped.coalesced()) return mlir::failure();

  rewriter.setInsertionPoint(matmul);
  const Value lhs = transposed(matmul.getRhs(), rewriter);
  const Value rhs = transposed(matmul.getLhs(), rewriter);
  const Value swapped = ir::MatmulOp::create(rewriter, matmul.getLoc(),
                                             matmul.getType().clone(ir::to_array(flipped.sizes)),
                                             lhs, rhs, Value(), matmul.getTf32());
  rewriter.replaceOp(view, reshaped(swapped, layout.sizes, rewriter));
  return mlir::success();
}

/// Some rows or columns of a b -> those of a, by those of b. The gradient of a `cat` is so made
/// only for the piece that needs it.
LogicalResult part_of_matmul(ir::ViewOp view, PatternRewriter& rewriter) {
  auto matmul = view.getBase().getDefiningOp<ir::MatmulOp>();
  const auto is_same = [&](mlir::Operation* user) {
    auto other = mlir::dyn_cast<ir::ViewOp>(user);
    return other && other.getLayout() == view.getLayout() && !other.getOffset();
  };
  if (!matmul || matmul.getBase() || matmul.getType().getRank() != 2 ||
      !llvm::all_of(matmul->getUsers(), is_same)) {
    return mlir::failure();
  }
  const Layout part = view.getLayout().getValue();
  if (part.rank() == 0 || part.numel() == matmul.getType().getNumElements() || !part.is_injective())
    return mlir::failure();
  const int64_t depth = ir::type_of(matmul.getLhs()).sizes.back();
  const int64_t width = matmul.getType().getDimSize(1);
  const size_t last = part.rank() - 1;
  const Layout columns{
      .sizes = {depth, part.sizes[last]}, .strides = {width, 1}, .offset = part.offset % width};
  if (part.strides[last] != 1 || columns.offset + part.sizes[last] > width) return mlir::failure();

  Layout rows = part;
  rows.sizes[last] = depth;
  rows.offset = part.offset / width * depth;
  for (size_t axis = 0; axis < last; ++axis) {
    if (part.strides[axis] % width != 0) return mlir::failure();
    rows.strides[axis] = part.strides[axis] / width * depth;
  }

  rewriter.setInsertionPoint(matmul);
  const mlir::Location loc = matmul.getLoc();
  const int64_t height = rows.numel() / depth;
  const Value lhs =
      reshaped(ir::ViewOp::create(rewriter, loc, matmul.getLhs(), rows), {height, depth}, rewriter);
  const Value rhs = ir::ViewOp::create(rewriter, loc, matmul.getRhs(), columns);
  const Value smaller =
      ir::MatmulOp::create(rewriter, loc, matmul.getType().clone({height, part.sizes[last]}), lhs,
                           rhs, Value(), matmul.getTf32());
  for (mlir::Operation* user : llvm::to_vector(matmul->getUsers()))
    rewriter.replaceOp(user, reshaped(smaller, part.sizes, rewriter));
  return mlir::success();
}

/// narrow(view(widen(x))) -> view(x), so that a 16-bit gradient reaches its matmuls with no copy.
LogicalResult narrowing_of_widened(ir::MapOp narrowing, PatternRewriter& rewriter) {
  if (narrowing.getPrimitive() != graph::Op::Convert) return mlir::failure();
  const ir::Access read = ir::access_to(narrowing.getInputs()[0]);
  const Value source = widened_from(read.tensor);
  if (!source || ir::type_of(source).dtype != ir::type_of(narrowing.getType()).dtype)
    return mlir::failure();
  rewriter.replaceOpWithNewOp<ir::ViewOp>(narrowing, source, read.layout, read.offset);
  return mlir::success();
}

/// reduce(part(widen(x))) -> reduce(widen(part(x))), so that the whole is not stored wide.
LogicalResult reduced_part_of_widened(ir::ReduceOp reduce, PatternRewriter& rewriter) {
  const ir::Access read = ir::access_to(reduce.getInput());
  const Value source = widened_from(read.tensor);
  if (!source || read.layout.numel() >= ir::type_of(source).numel()) return mlir::failure();
  const Value part =
      ir::ViewOp::create(rewriter, reduce.getLoc(), source, read.layout, read.offset);
  const Value wide = ir::MapOp::create(rewriter, reduce.getLoc(), reduce.getInput().getType(),
                                       graph::Op::Convert, part);
  rewriter.modifyOpInPlace(reduce, [&] { reduce.getInputMutable().assign(wide); });
  return mlir::success();
}

/// update(base, all of it) -> the values
LogicalResult update_of_everything(ir::UpdateOp update, PatternRewriter& rewriter) {
  if (!update.getWrite().is_whole()) return mlir::failure();
  rewriter.replaceOp(update,
                     reshaped(update.getValues(), ir::type_of(update.getType()).sizes, rewriter));
  return mlir::success();
}

/// update(fill, a permutation of it) -> a view of the values, which a matmul may then be born in
LogicalResult permuted_fill(ir::UpdateOp update, PatternRewriter& rewriter) {
  const ir::Access write = update.getWrite();
  const graph::Type type = ir::type_of(update.getType());
  if (!ir::is_generated(update.getBase()) || write.offset ||
      !write.layout.is_permutation_of(type.numel()))
    return mlir::failure();
  const Value in_order =
      ir::ViewOp::create(rewriter, update.getLoc(), update.getValues(), write.layout.inverse());
  rewriter.replaceOp(update, reshaped(in_order, type.sizes, rewriter));
  return mlir::success();
}

/// An update is not made if each of its readers takes either just what it wrote, or none of that.
/// So the parts of a complex number go from one op to the next without being interleaved.
LogicalResult update_read_in_parts(ir::UpdateOp update, PatternRewriter& rewriter) {
  if (!llvm::hasNItemsOrLess(update->getUses(), kMaxParts) ||
      !llvm::all_of(update->getUsers(), llvm::IsaPred<ir::ViewOp>) || ir::orders_result(update))
    return mlir::failure();
  const ir::Access write = update.getWrite();
  const auto views = llvm::map_to_vector(update->getUsers(), llvm::CastTo<ir::ViewOp>);
  const auto takes_all_or_none = [&](ir::ViewOp view) {
    const ir::Access read = ir::access_to(view);
    return coincide(read, write) || disjoint(read, write);
  };
  if (!llvm::all_of(views, takes_all_or_none)) return mlir::failure();
  for (ir::ViewOp view : views) {
    rewriter.setInsertionPoint(view);
    if (coincide(ir::access_to(view), write)) {
      rewriter.replaceOp(view,
                         reshaped(update.getValues(), ir::type_of(view.getType()).sizes, rewriter));
    } else {
      rewriter.modifyOpInPlace(view, [&] { view.getBaseMutable().assign(update.getBase()); });
    }
  }
  rewriter.eraseOp(update);
  return mlir::success();
}

/// update(zeros, update(zeros, x)) -> update(zeros, x), as for the gradient of a slice of a slice
LogicalResult nested_in_zeros(ir::UpdateOp outer, PatternRewriter& rewriter) {
  auto inner = sole_producer<ir::UpdateOp>(outer.getValues());
  if (!inner || !is_zeros(inner.getBase()) || !is_zeros(outer.getBase()) || inner.getOffset())
    return mlir::failure();
  const std::optional<Layout> both =
      compose(outer.getLayout().getValue(), inner.getLayout().getValue());
  if (!both) return mlir::failure();
  rewriter.replaceOpWithNewOp<ir::UpdateOp>(outer, outer.getBase(), inner.getValues(),
                                            rewriter.getAttr<ir::LayoutAttr>(*both),
                                            outer.getOffset());
  return mlir::success();
}

/// A fill that updates overwrite completely, as in `cat`, is not made.
LogicalResult covered_fill(ir::UpdateOp first, PatternRewriter& rewriter) {
  if (!ir::is_generated(first.getBase())) return mlir::failure();
  llvm::SmallVector<ir::Access> writes = {first.getWrite()};
  int64_t left = first.getType().getNumElements() - writes.back().layout.numel();
  for (ir::UpdateOp update = first; left > 0;) {
    if (writes.size() == kLongestChain || !update->hasOneUse()) return mlir::failure();
    auto next = mlir::dyn_cast<ir::UpdateOp>(*update->user_begin());
    if (!next || next.getBase() != update) return mlir::failure();
    update = next;
    left -= writes.emplace_back(update.getWrite()).layout.numel();
  }
  for (size_t i = 0; i < writes.size(); ++i) {
    for (size_t earlier = 0; earlier < i; ++earlier) {
      if (!disjoint(writes[i], writes[earlier])) return mlir::failure();
    }
  }
  const Value empty = ir::EmptyOp::create(rewriter, first.getLoc(), first.getType());
  rewriter.modifyOpInPlace(first, [&] { first.getBaseMutable().assign(empty); });
  return mlir::success();
}

/// Applies those, with the patterns that only fold and compose.
LogicalResult rewrite(mlir::func::FuncOp function, mlir::RewritePatternSet patterns) {
  ir::ViewOp::getCanonicalizationPatterns(patterns, function.getContext());
  patterns.add(transpose_of_matmul)
      .add(part_of_matmul)
      .add(narrowing_of_widened)
      .add(reduced_part_of_widened)
      .add(update_of_everything)
      .add(permuted_fill)
      .add(update_read_in_parts)
      .add(nested_in_zeros)
      .add(covered_fill);
  // There is no common-subexpression pass. What a program computes twice, as backward does, it
  // computes twice so as not to keep it.
  return mlir::applyPatternsGreedily(
      function, std::move(patterns),
      mlir::GreedyRewriteConfig()
          .setUseTopDownTraversal()
          .enableConstantCSE(false)
          .setMaxIterations(mlir::GreedyRewriteConfig::kNoLimit)
          .setRegionSimplificationLevel(mlir::GreedySimplifyRegionLevel::Disabled));
}

}  // namespace

LogicalResult compose_views(mlir::func::FuncOp function) {
  return rewrite(function, mlir::RewritePatternSet(function.getContext()));
}

LogicalResult simplify(mlir::func::FuncOp function, LongestRun longest_run,
                       SortsScatter sorts_scatter) {
  mlir::RewritePatternSet patterns(function.getContext());
  split_long_reductions(patterns, longest_run);
  add_in_place(patterns, function, sorts_scatter);
  return rewrite(function, std::move(patterns));
}

}  // namespace tarry::lowering
