#include "lowering/transforms/long_reductions.h"

#include <mlir/IR/IRMapping.h>

#include "mlir_dialect/annotations.h"

namespace tarry::lowering {
namespace {

using graph::Layout;
using mlir::Value;

/// A chunk that divides the length leaves no tail, and so no second kernel.
int64_t chunk_of(int64_t length, int64_t largest) {
  const auto divisor = [&](int64_t unit, int64_t least) -> std::optional<int64_t> {
    for (int64_t each = largest / unit * unit; each >= least; each -= unit) {
      if (each > 0 && length % each == 0) return each;
    }
    return std::nullopt;
  };
  // A round one can be cut again, into a GPU's strips.
  return divisor(16, largest / 4).value_or(divisor(1, largest / 16).value_or(largest));
}

/// The elementwise ops and reshapes that only one reduction needs. An op fuses with no reader of
/// just a part of it, so each part of the reduction gets these again, at its own size.
class Terms {
 public:
  void find(mlir::Operation* user) {
    // No fusion is larger.
    constexpr size_t kMostOps = 128;
    own_.insert(user);
    for (const Value operand : user->getOperands()) {
      mlir::Operation* op = operand.getDefiningOp();
      const bool keeps_order =
          mlir::isa_and_present<ir::MapOp>(op) ||
          (mlir::isa_and_present<ir::ViewOp>(op) && ir::access_to(operand).is_whole());
      if (keeps_order && own_.size() < kMostOps && !own_.contains(op) &&
          llvm::all_of(op->getUsers(), [&](mlir::Operation* each) { return own_.contains(each); }))
        find(op);
    }
  }

  /// What `layout` reads of `value`. `made` has the values that it has been asked for already.
  Value part(mlir::ImplicitLocOpBuilder& b, Value value, const Layout& layout,
             mlir::IRMapping& made) const {
    if (!made.contains(value)) made.map(value, make_part(b, value, layout, made));
    return made.lookup(value);
  }

 private:
  Value make_part(mlir::ImplicitLocOpBuilder& b, Value value, const Layout& layout,
                  mlir::IRMapping& made) const {
    if (!own_.contains(value.getDefiningOp())) return ir::ViewOp::create(b, value, layout);
    if (auto reshape = value.getDefiningOp<ir::ViewOp>())
      return part(b, reshape.getBase(), layout, made);
    auto map = value.getDefiningOp<ir::MapOp>();
    const auto inputs = llvm::map_to_vector(
        map.getInputs(), [&](Value input) { return part(b, input, layout, made); });
    auto whole = mlir::cast<mlir::ShapedType>(map.getType());
    return ir::MapOp::create(b, map.getLoc(), whole.clone(ir::to_array(layout.sizes)),
                             map.getPrimitive(), inputs);
  }

  llvm::SmallPtrSet<mlir::Operation*, 8> own_;
};

class SplitLongReduction : public mlir::OpRewritePattern<ir::ReduceOp> {
 public:
  SplitLongReduction(mlir::MLIRContext* context, LongestRun longest_run)
      : OpRewritePattern(context), longest_run_(longest_run) {}

  mlir::LogicalResult matchAndRewrite(ir::ReduceOp reduce,
                                      mlir::PatternRewriter& rewriter) const override {
    const ir::Space space = reduce.getSpace();
    if (space.sequential <= longest_run_(space)) return mlir::failure();
    const int64_t chunk = chunk_of(space.sequential, longest_run_(space) / 2);
    const int64_t chunks = space.sequential / chunk;
    const int64_t rest = space.sequential % chunk;
    Terms terms;
    if (rest > 0) terms.find(reduce);

    mlir::ImplicitLocOpBuilder b(reduce.getLoc(), rewriter);
    const auto reduce_axis = [&](Value input, int64_t axis) -> Value {
      Dims sizes = ir::type_of(input).sizes;
      sizes[axis] = 1;
      return ir::ReduceOp::create(b, reduce.getType().clone(ir::to_array(sizes)),
                                  reduce.getFunction(), input, axis, axis + 1);
    };
    const auto reduce_chunks = [&](int64_t start, int64_t count, int64_t length) {
      const Layout layout{
          .sizes = {space.outer, count, length, space.inner},
          .strides = {space.sequential * space.inner, length * space.inner, space.inner, 1},
          .offset = start * space.inner};
      mlir::IRMapping made;
      return reduce_axis(terms.part(b, reduce.getInput(), layout, made), 2);
    };

    Value total = reduce_axis(reduce_chunks(0, chunks, chunk), 1);
    if (rest > 0) {
      const Value tail = reduce_chunks(chunks * chunk, 1, rest);
      const graph::Op combine = graph::combiner_of(ir::primitive_named(reduce.getFunction()));
      total = ir::MapOp::create(b, total.getType(), combine, {total, tail});
    }
    rewriter.replaceOp(reduce, b.createOrFold<ir::ViewOp>(
                                   total, Layout::dense(ir::type_of(reduce.getType()).sizes)));
    return mlir::success();
  }

 private:
  LongestRun longest_run_;
};

}  // namespace

void split_long_reductions(mlir::RewritePatternSet& patterns, LongestRun longest_run) {
  patterns.add<SplitLongReduction>(patterns.getContext(), longest_run);
}

}  // namespace tarry::lowering
