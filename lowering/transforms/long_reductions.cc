#include "lowering/transforms/long_reductions.h"

#include <array>

#include <mlir/IR/IRMapping.h>

#include "lowering/transforms/fusion/options.h"
#include "lowering/transforms/legalize/tensor_builder.h"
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

/// So many of the reduced elements from `first` on. The other axes stay apart, as in the operands.
Layout part_of(ir::ReduceOp reduce, int64_t first, int64_t count) {
  const Dims whole = ir::type_of(reduce.getInput()).sizes;
  Dims sizes = std::span(whole.begin(), reduce.getFirst());
  sizes.push_back(reduce.getSpace().sequential);
  for (size_t axis = reduce.getLast(); axis < whole.size(); ++axis) sizes.push_back(whole[axis]);
  return TensorBuilder::window(sizes, reduce.getFirst(), first, count);
}

/// The elementwise ops and reshapes that only one reduction needs. An op fuses with no reader of
/// just a part of it, so each part of the reduction gets these again, at its own size.
class Terms {
 public:
  /// It takes none if a view that they read would have to be stored to be cut into those parts.
  Terms(ir::ReduceOp reduce, llvm::ArrayRef<Layout> parts) {
    find(reduce);
    const auto can_be_cut = [&](Value operand) {
      return llvm::all_of(parts, [&](const Layout& part) {
        return compose(ir::access_to(operand).layout, part).has_value();
      });
    };
    for (mlir::Operation* op : own_) {
      if (llvm::all_of(op->getOperands(), can_be_cut)) continue;
      own_.clear();
      break;
    }
  }

  Value in(mlir::ImplicitLocOpBuilder& b, Value value, const Layout& part) const {
    mlir::IRMapping made;
    return remake(b, value, part, made);
  }

 private:
  void find(mlir::Operation* user) {
    own_.insert(user);
    for (const Value operand : user->getOperands()) {
      mlir::Operation* op = operand.getDefiningOp();
      const bool keeps_order =
          mlir::isa_and_present<ir::MapOp>(op) ||
          (mlir::isa_and_present<ir::ViewOp>(op) && ir::access_to(operand).is_whole());
      if (keeps_order && own_.size() < kMaxFusedOps && !own_.contains(op) &&
          llvm::all_of(op->getUsers(), [&](mlir::Operation* each) { return own_.contains(each); }))
        find(op);
    }
  }

  Value remake(mlir::ImplicitLocOpBuilder& b, Value value, const Layout& part,
               mlir::IRMapping& made) const {
    if (!own_.contains(value.getDefiningOp())) return ir::ViewOp::create(b, value, part);
    if (auto reshape = value.getDefiningOp<ir::ViewOp>())
      return remake(b, reshape.getBase(), part, made);
    if (!made.contains(value)) {
      auto map = value.getDefiningOp<ir::MapOp>();
      const auto inputs = llvm::map_to_vector(
          map.getInputs(), [&](Value input) { return remake(b, input, part, made); });
      const auto type = mlir::cast<mlir::ShapedType>(map.getType()).clone(ir::to_array(part.sizes));
      made.map(value, ir::MapOp::create(b, map.getLoc(), type, map.getPrimitive(), inputs));
    }
    return made.lookup(value);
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

    mlir::ImplicitLocOpBuilder b(reduce.getLoc(), rewriter);
    const auto reduce_axis = [&](Value input, int64_t axis) -> Value {
      Dims sizes = ir::type_of(input).sizes;
      sizes[axis] = 1;
      return ir::ReduceOp::create(b, reduce.getType().clone(ir::to_array(sizes)),
                                  reduce.getFunction(), input, axis, axis + 1);
    };
    const auto reduce_chunks = [&](Value input, int64_t count, int64_t length) {
      const Layout layout = Layout::dense({space.outer, count, length, space.inner});
      return reduce_axis(ir::ViewOp::create(b, input, layout), 2);
    };

    Value most = reduce.getInput();
    Value tail;
    if (rest > 0) {
      const std::array parts = {part_of(reduce, 0, chunks * chunk),
                                part_of(reduce, chunks * chunk, rest)};
      const Terms terms(reduce, parts);
      most = terms.in(b, reduce.getInput(), parts[0]);
      tail = terms.in(b, reduce.getInput(), parts[1]);
    }
    Value total = reduce_axis(reduce_chunks(most, chunks, chunk), 1);
    if (tail) {
      const graph::Op combine = graph::combiner_of(ir::primitive_named(reduce.getFunction()));
      total = ir::MapOp::create(b, total.getType(), combine, {total, reduce_chunks(tail, 1, rest)});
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
