#include <mlir/Transforms/GreedyPatternRewriteDriver.h>

#include "lowering/transforms/long_reductions.h"
#include "lowering/transforms/passes.h"
#include "mlir_dialect/annotations.h"

namespace tarry::lowering {
namespace {

using graph::Layout;
using mlir::LogicalResult;
using mlir::PatternRewriter;
using mlir::Value;

/// The longest chain of updates that is searched for full coverage. The search is quadratic.
constexpr size_t kMaxPieces = 512;
/// The most readers that are moved past an update. Each may move past every update of a chain.
constexpr unsigned kMaxParts = 8;

Value transposed(Value matrix, PatternRewriter& rewriter) {
  const Layout dense = Layout::dense(ir::type_of(matrix).sizes);
  return ir::ViewOp::create(rewriter, matrix.getLoc(), matrix,
                            dense.transposed(dense.rank() - 2, dense.rank() - 1));
}

Value reshaped(Value value, const Dims& sizes, PatternRewriter& rewriter) {
  return rewriter.createOrFold<ir::ViewOp>(value.getLoc(), value, Layout::dense(sizes));
}

/// The op that makes all of `value`, perhaps under another shape, for this one use.
template <typename Op>
Op sole_producer(Value value) {
  const ir::Access access = ir::access_to(value);
  if (!access.is_whole() || !value.hasOneUse() || !access.tensor.hasOneUse()) return nullptr;
  return access.tensor.getDefiningOp<Op>();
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

/// The operand of `value`, if that is a conversion from a 16-bit float to float32.
Value widened_from(Value value) {
  auto map = value.getDefiningOp<ir::MapOp>();
  if (!map || map.getPrimitive() != graph::Op::Convert) return nullptr;
  const Dtype from = ir::type_of(map.getInputs()[0]).dtype;
  return graph::is_half(from) && ir::type_of(value).dtype == kFloat32 ? map.getInputs()[0]
                                                                      : nullptr;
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
      !llvm::all_of(update->getUsers(), llvm::IsaPred<ir::ViewOp>) ||
      update.getValues().getDefiningOp<ir::ConvolutionOp>())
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

/// A fill that updates overwrite completely, as in `cat`, is not made.
LogicalResult covered_fill(ir::UpdateOp first, PatternRewriter& rewriter) {
  if (!ir::is_generated(first.getBase())) return mlir::failure();
  llvm::SmallVector<ir::Access> writes;
  int64_t left = first.getType().getNumElements();
  for (ir::UpdateOp update = first; writes.size() < kMaxPieces;) {
    const ir::Access write = update.getWrite();
    if (!llvm::all_of(writes, [&](const ir::Access& other) { return disjoint(write, other); }))
      break;
    writes.push_back(write);
    left -= write.layout.numel();
    if (left == 0) {
      const Value empty = ir::EmptyOp::create(rewriter, first.getLoc(), first.getType());
      rewriter.modifyOpInPlace(first, [&] { first.getBaseMutable().assign(empty); });
      return mlir::success();
    }
    if (!update->hasOneUse()) break;
    auto next = mlir::dyn_cast<ir::UpdateOp>(*update->user_begin());
    if (!next || next.getBase() != update) break;
    update = next;
  }
  return mlir::failure();
}

/// `sum + scatter`, for a scatter that adds into zeros, in the buffer of `sum` and to the same
/// bits. Null unless that touches less memory than the scatter's own result would.
///
/// Terms that were added to `sum` one by one would each be rounded to its last place. So the places
/// that they reach are set aside and cleared, the terms are summed there, and the two are added.
Value scatter_into(Value sum, ir::ScatterOp scatter, PatternRewriter& rewriter) {
  const mlir::Location loc = scatter.getLoc();
  const Dims sizes = ir::type_of(scatter.getType()).sizes;
  const mlir::RankedTensorType terms = scatter.getValues().getType();
  const uint64_t axis = scatter.getAxis();
  const int64_t count = terms.getDimSize(axis);
  if (count > 1 && 2 * count > sizes[axis]) return nullptr;

  const auto read = [&](Value table) -> Value {
    return ir::GatherOp::create(rewriter, loc, terms, table, scatter.getIndex(), axis);
  };
  const auto write = [&](Value table, Value values, bool add) -> Value {
    return ir::ScatterOp::create(rewriter, loc, table, scatter.getIndex(), values, axis, add);
  };
  Value table = reshaped(sum, sizes, rewriter);
  if (count == 1) return write(table, scatter.getValues(), /*add=*/true);

  const Value earlier = read(table);
  const Value zeros = ir::ConstantOp::create(rewriter, loc, rewriter.getZeroAttr(terms));
  table = write(write(table, zeros, /*add=*/false), scatter.getValues(), /*add=*/true);
  const Value totals =
      ir::MapOp::create(rewriter, loc, terms, graph::Op::Add, {earlier, read(table)});
  return write(table, totals, /*add=*/false);
}

/// Makes `sum + matmul` and `sum + scatter add(zeros)` add into `sum`'s buffer.
///
/// That pays only if `sum` is about to be replaced, or else it must be copied first. So it is an
/// earlier such op, or an input whose storage gets a new value, which does not depend on donors.
///
/// A 16-bit matmul that is widened to be added skips its rounding. That is how a weight's gradient
/// under autocast goes straight into its float32 buffer.
class AddInPlace : public mlir::OpRewritePattern<ir::MapOp> {
 public:
  AddInPlace(mlir::func::FuncOp function, SortsScatter sorts_scatter)
      : OpRewritePattern(function.getContext()), sorts_scatter_(sorts_scatter) {
    for (mlir::OpOperand& output : ir::outputs_of(function)) {
      if (const Value previous = ir::previous_of(output)) replaced_.insert(previous);
    }
    for (const mlir::BlockArgument input : ir::inputs_of(function)) {
      if (function.getArgAttr(input.getArgNumber(), ir::kSuperseded)) replaced_.insert(input);
    }
  }

  LogicalResult matchAndRewrite(ir::MapOp add, PatternRewriter& rewriter) const override {
    if (add.getPrimitive() != graph::Op::Add) return mlir::failure();
    for (const unsigned side : {0, 1}) {
      const Value sum = add.getOperand(side);
      if (!is_accumulator(sum)) continue;
      if (const Value result = add_into(sum, add.getOperand(1 - side), rewriter)) {
        rewriter.replaceOp(add, reshaped(result, ir::type_of(add.getType()).sizes, rewriter));
        return mlir::success();
      }
    }
    return mlir::failure();
  }

 private:
  bool is_accumulator(Value sum) const {
    const ir::Access access = ir::access_to(sum);
    if (access.is_whole() && replaced_.contains(access.tensor)) return true;
    return sole_producer<ir::MatmulOp>(sum) || sole_producer<ir::ScatterOp>(sum);
  }

  Value add_into(Value sum, Value term, PatternRewriter& rewriter) const {
    auto conversion = sole_producer<ir::MapOp>(term);
    const Value narrow = conversion ? widened_from(conversion) : nullptr;
    if (auto matmul = sole_producer<ir::MatmulOp>(narrow ? narrow : term);
        matmul && !matmul.getBase()) {
      const Value base = reshaped(sum, ir::type_of(matmul.getType()).sizes, rewriter);
      return ir::MatmulOp::create(rewriter, matmul.getLoc(), base.getType(), matmul.getLhs(),
                                  matmul.getRhs(), base, matmul.getTf32());
    }
    auto scatter = sole_producer<ir::ScatterOp>(term);
    if (!scatter || !scatter.getAdd() ||
        !mlir::matchPattern(scatter.getBase(), mlir::m_AnyZeroFloat()))
      return nullptr;
    if (sorts_scatter_ == nullptr || !sorts_scatter_(scatter.getSpace()))
      return scatter_into(sum, scatter, rewriter);
    return ir::ScatterOp::create(
        rewriter, scatter.getLoc(), reshaped(sum, ir::type_of(scatter.getType()).sizes, rewriter),
        scatter.getIndex(), scatter.getValues(), scatter.getAxis(), /*add=*/true, /*apart=*/true);
  }

  SortsScatter sorts_scatter_;
  llvm::DenseSet<Value> replaced_;
};

/// Applies those, with the patterns that only fold and compose.
LogicalResult rewrite(mlir::func::FuncOp function, mlir::RewritePatternSet patterns) {
  ir::ViewOp::getCanonicalizationPatterns(patterns, function.getContext());
  patterns.add(transpose_of_matmul)
      .add(part_of_matmul)
      .add(narrowing_of_widened)
      .add(update_of_everything)
      .add(permuted_fill)
      .add(update_read_in_parts)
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
  patterns.add<AddInPlace>(function, sorts_scatter);
  return rewrite(function, std::move(patterns));
}

}  // namespace tarry::lowering
