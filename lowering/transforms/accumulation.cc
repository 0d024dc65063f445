#include "lowering/transforms/accumulation.h"

#include "lowering/transforms/rewriting.h"
#include "mlir_dialect/annotations.h"

namespace tarry::lowering {
namespace {

using mlir::LogicalResult;
using mlir::PatternRewriter;
using mlir::Value;

/// Whether `sum` is a few updates of zeros, none of which touches `place`.
bool is_zero_at(Value sum, const ir::Access& place) {
  constexpr int kMostUpdates = 16;
  for (int count = 0; count < kMostUpdates; ++count) {
    auto update = sum.getDefiningOp<ir::UpdateOp>();
    if (!update || !disjoint(update.getWrite(), place)) break;
    sum = update.getBase();
  }
  return is_zeros(sum);
}

/// A term that is zero but for some values. PyTorch's gradient of `x[:, t]` is one. Computed as
/// written, each turn of a loop over `t` would fill a tensor as large as `x`, and add all of it.
struct Slice {
  Value values;
  ir::Access place;

  static std::optional<Slice> of(Value term) {
    const ir::Access read = ir::access_to(term);
    auto update = read.tensor.getDefiningOp<ir::UpdateOp>();
    if (!update || !is_zeros(update.getBase()) || !update->hasOneUse() || !term.hasOneUse())
      return std::nullopt;
    Slice slice{.values = update.getValues(), .place = update.getWrite()};
    if (read.is_whole()) return slice;
    if (read.offset || slice.place.offset ||
        !read.layout.is_permutation_of(update.getType().getNumElements()))
      return std::nullopt;
    const std::optional<graph::Layout> moved = compose(read.layout.inverse(), slice.place.layout);
    if (!moved) return std::nullopt;
    slice.place.layout = *moved;
    return slice;
  }
};

/// `sum + slice` in the buffer of `sum`. No zeros are added, so a negative zero keeps its sign.
Value slice_into(Value sum, const Slice& slice, PatternRewriter& rewriter) {
  const mlir::Location loc = slice.place.tensor.getLoc();
  const Value base = ir::access_to(sum).tensor;
  Value total = slice.values;
  if (!is_zero_at(base, slice.place)) {
    const Value earlier =
        ir::ViewOp::create(rewriter, loc, base, slice.place.layout, slice.place.offset);
    total = ir::MapOp::create(rewriter, loc, total.getType(), graph::Op::Add, {earlier, total});
  }
  return ir::UpdateOp::create(rewriter, loc, base, total,
                              rewriter.getAttr<ir::LayoutAttr>(slice.place.layout),
                              slice.place.offset);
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

/// Makes `sum + matmul`, `sum + scatter add(zeros)` and `sum + update(zeros)` add into `sum`'s
/// buffer.
///
/// That pays only if `sum` is about to be replaced, or else it must be copied first. So it is an
/// earlier such op, or an input whose storage gets a new value, which does not depend on donors.
/// A slice would take a buffer of its own, so for a slice `sum` may be any temporary.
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
    if (const std::optional<Slice> slice = Slice::of(term);
        slice && (is_accumulator(sum) || sole_producer<ir::FusibleOpInterface>(sum)))
      return slice_into(sum, *slice, rewriter);
    if (!is_accumulator(sum)) return nullptr;
    if (ir::MatmulOp matmul = matmul_behind(term)) {
      const Value base = reshaped(sum, ir::type_of(matmul.getType()).sizes, rewriter);
      return ir::MatmulOp::create(rewriter, matmul.getLoc(), base.getType(), matmul.getLhs(),
                                  matmul.getRhs(), base, matmul.getTf32());
    }
    auto scatter = sole_producer<ir::ScatterOp>(term);
    if (!scatter || !scatter.getAdd() || !is_zeros(scatter.getBase())) return nullptr;
    if (sorts_scatter_ == nullptr || !sorts_scatter_(scatter.getSpace()))
      return scatter_into(sum, scatter, rewriter);
    return ir::ScatterOp::create(
        rewriter, scatter.getLoc(), reshaped(sum, ir::type_of(scatter.getType()).sizes, rewriter),
        scatter.getIndex(), scatter.getValues(), scatter.getAxis(), /*add=*/true, /*apart=*/true);
  }

  SortsScatter sorts_scatter_;
  llvm::DenseSet<Value> replaced_;
};

}  // namespace

void add_in_place(mlir::RewritePatternSet& patterns, mlir::func::FuncOp function,
                  SortsScatter sorts_scatter) {
  patterns.add<AddInPlace>(function, sorts_scatter);
}

}  // namespace tarry::lowering
