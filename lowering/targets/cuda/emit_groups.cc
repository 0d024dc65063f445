// An *item* is one index of the parallel axes, and a *group* of threads shares its sequential
// steps. Neighbouring threads always differ along the tiling's axis, so that their accesses
// coalesce:
//
//   rows: that axis is sequential          columns: it is parallel
//     thread   0 1 2 3 4 5 6 7               thread   0 1 2 3 4 5 6 7
//     item     0 0 0 0 1 1 1 1               item     0 1 2 3 0 1 2 3
//     member   0 1 2 3 0 1 2 3               member   0 0 0 0 1 1 1 1
//
// An elementwise kernel has groups of one, and so has a scatter, whose additions must keep their
// order. Its parallelism comes from *owners*: each goes through all of the steps, and takes those
// whose index leaves its own remainder.

#include <mlir/Dialect/Utils/StaticValueUtils.h>

#include "executable/gpu_abi.h"
#include "lowering/codegen/accumulators.h"
#include "lowering/codegen/control_flow.h"
#include "lowering/targets/cuda/emitters.h"
#include "lowering/targets/cuda/tiling.h"

namespace tarry::lowering::cuda {
namespace {

using gpu::kBlockThreads;
using graph::Op;
using mlir::Value;

class GroupEmitter : KernelBuilder {
 public:
  explicit GroupEmitter(const KernelBuilder& kernel)
      : KernelBuilder(kernel),
        tiling_(plan.tiling),
        axis_(tiling_.getAxis()),
        group_(tiling_.getGroup()),
        lanes_(tiling_.getLanes() > 1 ? static_cast<int>(tiling_.getLanes()) : 0),
        member_stride_(plan.sequential[axis_] ? 1 : kBlockThreads / group_),
        steps_(count(/*sequential=*/true)) {}

  void emit() {
    const int64_t block_items = kBlockThreads / group_;
    Value slot = block.thread();
    if (plan.sequential[axis_]) {
      member_ = b.take_digit(slot, block.index(group_));
    } else {
      member_ = slot;
      slot = b.take_digit(member_, block.index(block_items));
      if (group_ == 1) member_ = block.index(0);
    }
    const Value item =
        b.apply(Op::Add, {b.apply(Op::Mul, {piece, block.index(block_items)}), slot});
    const Value items =
        b.apply(Op::Mul, {count(/*sequential=*/false), block.index(tiling_.getOwners())});
    const Value has_item = is_multiple(items, block_items) ? Value() : below(item, items);

    // A thread with no item must still take part in its block's barriers and shuffles.
    emit_if(b, group_ == 1 ? has_item : Value(), [&] {
      Point at = body.origin();
      if (group_ > 1) at.active = has_item;
      owner_ = bind(at, item, /*sequential=*/false);
      emit_item(at);
    });
  }

 private:
  static bool is_multiple(Value count, int64_t factor) {
    const std::optional<int64_t> known = mlir::getConstantIntValue(count);
    return factor == 1 || (known && *known % factor == 0);
  }

  Value below(Value index, Value bound) { return b.apply(Op::Lt, b.getI1Type(), {index, bound}); }

  /// An axis's extent, a vector at a time.
  Value vectors_along(size_t axis) {
    return b.createOrFold<mlir::arith::DivUIOp>(
        body.extent(axis), block.index(axis == axis_ ? tiling_.getLanes() : 1));
  }

  Value count(bool sequential) {
    Value product = block.index(1);
    for (const size_t axis : fastest_first(plan, axis_, sequential)) {
      product = b.apply(Op::Mul, {product, vectors_along(axis)});
    }
    return product;
  }

  /// Sets the indices of the sequential or the parallel axes from one number. Returns what is left.
  Value bind(Point& at, Value number, bool sequential) {
    const llvm::SmallVector<size_t> axes = fastest_first(plan, axis_, sequential);
    const bool has_owner = !sequential && tiling_.getOwners() > 1;
    for (const size_t axis : axes) {
      const bool last = axis == axes.back() && !has_owner;
      at.indices[axis] = last ? number : b.take_digit(number, vectors_along(axis));
      if (axis != axis_) continue;
      at.indices[axis] = b.apply(Op::Mul, {at.indices[axis], block.index(tiling_.getLanes())});
      at.lanes = lanes_;
      at.lane_axis = axis_;
    }
    return has_owner ? number : Value();
  }

  void emit_item(Point& at) {
    for (int64_t round = 0; round < tiling_.getRounds(); ++round) {
      const Value step = b.apply(Op::Add, {member_, block.index(round * group_)});
      Point& kept = kept_.emplace_back(at);
      bind(kept, step, /*sequential=*/true);
      if (mlir::getConstantIntValue(steps_).value_or(0) < (round + 1) * group_) {
        kept.active = emit_both(b, at.active, below(step, steps_));
      }
    }
    for (const auto& pass : plan.passes) emit_pass(pass, at);
    if (!plan.iteration_stores.empty()) {
      sweep(operations(plan.iteration_stores), at, Accumulators(b), [&](Point& each, Carried none) {
        store_if(owns(each), plan.iteration_stores, each);
        return none;
      });
    }
    if (plan.final_stores.empty()) return;
    // In place, the first member may be about to overwrite what the others have read.
    if (group_ > 1) block.synchronize(member_stride_ * group_);
    store_if(group_ > 1 ? below(member_, block.index(1)) : Value(), plan.final_stores, at);
  }

  Value owns(Point& at) {
    if (!owner_) return {};
    const Value index =
        b.resize(body.evaluate(scatter_check(plan).getIndex(), at), owner_.getType());
    const Value remainder =
        mlir::arith::AndIOp::create(b, index, block.index(tiling_.getOwners() - 1));
    return b.apply(Op::Eq, b.getI1Type(), {remainder, owner_});
  }

  void store_if(Value condition, llvm::ArrayRef<ir::StoreOp> stores, Point at) {
    emit_if(b, emit_both(b, std::exchange(at.active, {}), condition),
            [&] { body.store(stores, at); });
  }

  void emit_pass(llvm::ArrayRef<ir::AccumulateOp> pass, Point& at) {
    const bool is_short = plan.sequential.none() || !kept_.empty() ||
                          mlir::getConstantIntValue(steps_).value_or(INT64_MAX) <=
                              Accumulators::kLongestChain * group_;
    const Accumulators accumulators(b, pass, lanes_, is_short);
    const Carried totals = accumulators.finish(
        sweep(operations(pass), at, accumulators, [&](Point& each, Carried sums) {
          return body.accumulate(pass, std::move(sums), each, each.active);
        }));
    for (auto [total, op] : llvm::zip(totals, llvm::to_vector(pass))) {
      const Op combiner = combiner_of(op.getPrimitive());
      const Value own = plan.sequential[axis_] ? b.fold_lanes(combiner, total) : total;
      body.finish(op, block.combine(combiner, own, member_stride_, member_stride_ * group_), at);
    }
    ++at.passes_done;
  }

  /// Visits this member's steps.
  Carried sweep(llvm::ArrayRef<mlir::Operation*> users, Point& at, const Accumulators& accumulators,
                PointBody visit) {
    Carried carried = accumulators.start();
    if (plan.sequential.none()) return visit(at, std::move(carried));
    body.hoist(users, at);
    for (Point& kept : kept_) {
      kept.known.insert(at.known.begin(), at.known.end());
      carried = visit(kept, std::move(carried));
    }
    if (!kept_.empty()) return carried;

    const Value end = at.active ? b.apply(Op::Where, {at.active, steps_, block.index(0)}) : steps_;
    const auto loop = [&](Value from, Value to, const Carried& first) {
      return emit_loop(b, from, to, group_, first, [&](Value step, Carried state) {
        Point each = at;
        each.active = {};
        bind(each, step, /*sequential=*/true);
        return visit(each, std::move(state));
      });
    };
    return accumulators.over(member_, end, group_, std::move(carried), loop);
  }

  ir::TilingAttr tiling_;
  size_t axis_;
  int64_t group_;
  /// Zero for scalars.
  int lanes_;
  /// How far apart the numbers of a group's threads are.
  int64_t member_stride_;
  Value steps_;
  Value member_;
  /// Null unless the tiling has owners.
  Value owner_;
  /// This member's steps, if they are unrolled. Each holds what earlier sweeps loaded and computed.
  std::vector<Point> kept_;
};

}  // namespace

void emit_groups(const KernelBuilder& kernel) { GroupEmitter(kernel).emit(); }

}  // namespace tarry::lowering::cuda
