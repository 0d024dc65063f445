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
// order.

#include <bit>

#include <mlir/Dialect/Utils/StaticValueUtils.h>

#include "lowering/codegen/accumulators.h"
#include "lowering/codegen/control_flow.h"
#include "lowering/targets/cuda/emitters.h"
#include "lowering/targets/cuda/online_sums.h"
#include "lowering/targets/cuda/tiling.h"

namespace tarry::lowering::cuda {
namespace {

using graph::Op;
using mlir::Value;

/// A thread of a loop waits for this many bytes at a time, which is enough to keep memory busy.
constexpr int64_t kBytesInFlight = 64;
constexpr int64_t kMostStepsAtOnce = 4;
constexpr int64_t kMostUnrolledCost = 4096;

class GroupEmitter : KernelBuilder {
 public:
  explicit GroupEmitter(const KernelBuilder& kernel)
      : KernelBuilder(kernel),
        tiling_(plan.tiling),
        axis_(tiling_.getAxis()),
        group_(tiling_.getGroup()),
        lanes_(tiling_.getLanes() > 1 ? static_cast<int>(tiling_.getLanes()) : 0),
        member_stride_(plan.sequential[axis_] ? 1 : block.threads() / group_),
        steps_(count(/*sequential=*/true)),
        stage_(tiling_.getStaged() > 0 ? block.dynamic_shared() : Value()) {}

  void emit() {
    const int64_t block_items = block.threads() / group_;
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
    const Value items = count(/*sequential=*/false);
    const Value has_item = is_multiple(items, block_items) ? Value() : below(item, items);

    // A thread with no item must still take part in its block's barriers and shuffles.
    emit_if(b, group_ == 1 ? has_item : Value(), [&] {
      Point at = body.origin();
      if (group_ > 1) at.active = has_item;
      bind(at, item, /*sequential=*/false);
      plan.strip ? emit_strip(at) : emit_item(at);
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

  /// Sets the indices of the sequential or the parallel axes from one number.
  void bind(Point& at, Value number, bool sequential) {
    const llvm::SmallVector<size_t> axes = fastest_first(plan, axis_, sequential);
    for (const size_t axis : axes) {
      at.indices[axis] = axis == axes.back() ? number : b.take_digit(number, vectors_along(axis));
      if (axis != axis_) continue;
      at.indices[axis] = b.apply(Op::Mul, {at.indices[axis], block.index(tiling_.getLanes())});
      at.lanes = lanes_;
      at.lane_axis = axis_;
    }
  }

  /// This member's steps, if they are unrolled.
  std::vector<Point> unrolled(const Point& at) {
    std::vector<Point> points(tiling_.getRounds(), at);
    for (auto [round, each] : llvm::enumerate(points)) {
      const auto first = static_cast<int64_t>(round) * group_;
      const Value step = b.apply(Op::Add, {member_, block.index(first)});
      bind(each, step, /*sequential=*/true);
      if (mlir::getConstantIntValue(steps_).value_or(0) < first + group_)
        each.active = emit_both(b, at.active, below(step, steps_));
    }
    return points;
  }

  /// A member has the same columns of every row, so it carries their sums from one to the next.
  void emit_strip(Point& at) {
    const auto totals = llvm::map_to_vector(plan.strip_stores, [](ir::StoreOp store) {
      return store.getValue().getDefiningOp<ir::AccumulateOp>();
    });
    const Carried zeros = Accumulators(b, totals, lanes_, /*is_short=*/true).start();
    Carried sums;
    for (int64_t round = 0; round < tiling_.getRounds(); ++round) sums.append(zeros);
    const auto sums_of = [&](const Carried& all, size_t round) {
      return Carried(llvm::ArrayRef(all).slice(round * totals.size(), totals.size()));
    };

    const auto add_row = [&](Value index, const Carried& before) {
      Point row = at;
      row.indices[*plan.strip] = index;
      // The terms are read before any store of the row can overwrite them.
      Carried after;
      emit_item(row, [&] {
        for (auto [round, kept] : llvm::enumerate(kept_)) {
          kept.known.insert(row.known.begin(), row.known.end());
          after.append(body.accumulate(totals, sums_of(before, round), kept, /*inside=*/{}));
        }
      });
      return after;
    };
    sums = emit_loop(b, block.index(0), body.extent(*plan.strip), 1, sums, add_row);

    std::vector<Point> columns = unrolled(at);
    for (auto [round, column] : llvm::enumerate(columns)) {
      for (auto [op, sum] : llvm::zip(totals, sums_of(sums, round))) body.finish(op, sum, column);
      store_if({}, plan.strip_stores, column);
    }
  }

  void emit_item(Point& at, llvm::function_ref<void()> after_passes = [] {}) {
    kept_ = unrolled(at);
    const bool stores_early = kept_.empty() && stores_in_last_pass(plan);
    while (at.passes_done < plan.passes.size())
      emit_pass(stores_early && at.passes_done + 1 == plan.passes.size(), at);
    after_passes();
    if (!plan.iteration_stores.empty() && !stores_early) {
      const auto store = [&](Point& each, Carried none) {
        store_if(Value(), plan.iteration_stores, each);
        return none;
      };
      sweep(operations(plan.iteration_stores), at, Accumulators(b), {}, store);
      if (std::optional<Point> last = tail(at)) store(*last, {});
    }
    if (plan.final_stores.empty()) return;
    // In place, the first member may be about to overwrite what the others have read.
    if (group_ > 1) block.synchronize(member_stride_ * group_);
    store_if(group_ > 1 ? below(member_, block.index(1)) : Value(), plan.final_stores, at);
  }

  /// This member's element of the row's tail, if there may be one.
  std::optional<Point> tail(const Point& at) {
    if (lanes_ == 0 || !may_have_tail(plan, axis_) || is_multiple(body.extent(axis_), lanes_))
      return std::nullopt;
    Point last = at;
    const Value index =
        b.apply(Op::Add, {b.apply(Op::Mul, {steps_, block.index(lanes_)}), member_});
    last.indices[axis_] = index;
    last.active = emit_both(b, at.active, below(index, body.extent(axis_)));
    return last;
  }

  void store_if(Value condition, llvm::ArrayRef<ir::StoreOp> stores, Point at) {
    emit_if(b, emit_both(b, std::exchange(at.active, {}), condition),
            [&] { body.store(stores, at); });
  }

  /// The next pass, and the one after it if that is taken online.
  void emit_pass(bool stores, Point& at) {
    const llvm::ArrayRef<ir::AccumulateOp> pass = plan.passes[at.passes_done];
    llvm::ArrayRef<ir::AccumulateOp> next;
    // The group decides, since a general kernel shares it with an exact one and must have its bits.
    const bool is_long_row = plan.sequential[axis_] && group_ == kMaxBlockThreads;
    if (is_long_row && OnlineSums::can_take(plan, at.passes_done + 1))
      next = plan.passes[at.passes_done + 1];
    const OnlineSums online(b, body, next);
    const bool is_short = plan.sequential.none() || !kept_.empty() ||
                          mlir::getConstantIntValue(steps_).value_or(INT64_MAX) <=
                              Accumulators::kLongestChain * group_;
    const Accumulators accumulators(b, pass, lanes_, is_short);
    llvm::SmallVector<mlir::Operation*> users = operations(pass);
    if (stores) users.append(operations(plan.iteration_stores));
    const auto visit = [&](Point& each, Carried sums) {
      sums = body.accumulate(pass, std::move(sums), each, each.active);
      online.add(llvm::MutableArrayRef(sums).drop_front(pass.size()), each);
      if (stores && !plan.iteration_stores.empty()) store_if({}, plan.iteration_stores, each);
      return sums;
    };
    Carried totals = accumulators.start();
    totals.append(online.start());
    totals = accumulators.finish(sweep(users, at, accumulators, std::move(totals), visit));
    const auto combiner = [](ir::AccumulateOp op) { return combiner_of(op.getPrimitive()); };
    if (plan.sequential[axis_]) {
      for (auto [total, op] : llvm::zip(totals, pass)) total = b.fold_lanes(combiner(op), total);
    }
    if (std::optional<Point> last = tail(at)) totals = visit(*last, std::move(totals));
    const auto finish = [&](llvm::ArrayRef<ir::AccumulateOp> ops, const Carried& parts) {
      for (auto [part, op] : llvm::zip(parts, ops))
        body.finish(op, block.combine(combiner(op), part, member_stride_, member_stride_ * group_),
                    at);
      ++at.passes_done;
    };
    finish(pass, totals);
    if (!next.empty())
      finish(next, online.finish(llvm::ArrayRef(totals).drop_front(pass.size()), at));
  }

  /// Visits this member's steps.
  Carried sweep(llvm::ArrayRef<mlir::Operation*> users, Point& at, const Accumulators& accumulators,
                Carried carried, PointBody visit) {
    if (plan.sequential.none()) return visit(at, std::move(carried));
    body.hoist(users, at);
    for (Point& kept : kept_) {
      kept.known.insert(at.known.begin(), at.known.end());
      body.preload(users, kept);
    }
    for (Point& kept : kept_) carried = visit(kept, std::move(carried));
    if (!kept_.empty()) return carried;

    const Value end = at.active ? b.apply(Op::Where, {at.active, steps_, block.index(0)}) : steps_;
    const auto loop = [&](Value from, Value to, const Carried& first) {
      const int64_t at_once = steps_at_once();
      return emit_loop(b, from, to, group_ * at_once, first, [&](Value start, Carried state) {
        std::vector<Point> points(at_once, at);
        for (auto [number, each] : llvm::enumerate(points)) {
          const Value step = b.apply(Op::Add, {start, block.index(number * group_)});
          each.active = number == 0 ? Value() : below(step, to);
          bind(each, step, /*sequential=*/true);
          pass_through_stage(each);
          if (at_once > 1) body.preload(users, each);
        }
        for (Point& each : points) state = visit(each, std::move(state));
        return state;
      });
    };
    carried = accumulators.over(member_, end, group_, std::move(carried), loop);
    is_staged_ = true;
    return carried;
  }

  /// The first sweep copies a long row into shared memory, and the others read it there. Each
  /// thread meets only its own elements, so none need wait.
  void pass_through_stage(Point& at) {
    if (tiling_.getStaged() == 0) return;

    int64_t start = 0;
    for (ir::LoadOp load : own_rows(plan, axis_)) {
      const Elements in_memory = *body.run_along(*load, axis_, at);
      Elements in_stage = in_memory;
      in_stage.pointer = stage_;
      in_stage.position = b.apply(
          Op::Add, {at.indices[axis_], block.index(start / ir::element_bytes(load.getType()))});
      at.known[load] = is_staged_ ? emit_load(b, in_stage) : emit_copy(b, in_memory, in_stage);
      start += staged_bytes(load, plan.extents[axis_]);
    }
  }

  /// The steps of a loop whose loads are issued together. A scatter's may read what it has written.
  int64_t steps_at_once() const {
    int64_t bytes = 0;
    for (ir::LoadOp load : plan.streams)
      bytes += ir::element_bytes(load.getType()) * tiling_.getLanes();
    if (plan.scatters || bytes == 0) return 1;
    const int64_t each =
        llvm::divideCeilSigned(mlir::getConstantIntValue(steps_).value_or(INT32_MAX), group_);
    const int64_t affordable = kMostUnrolledCost / (plan.cost * tiling_.getLanes());
    const int64_t most = std::min({kMostStepsAtOnce, kBytesInFlight / bytes, affordable, each});
    return std::bit_floor<uint64_t>(std::max<int64_t>(most, 1));
  }

  ir::TilingAttr tiling_;
  size_t axis_;
  int64_t group_;
  /// Zero for scalars.
  int lanes_;
  /// How far apart the numbers of a group's threads are.
  int64_t member_stride_;
  Value steps_;
  /// Null unless the tiling stages its rows.
  Value stage_;
  bool is_staged_ = false;
  Value member_;
  /// This member's steps, if they are unrolled. Each holds what earlier sweeps loaded and computed.
  std::vector<Point> kept_;
};

}  // namespace

void emit_groups(const KernelBuilder& kernel) { GroupEmitter(kernel).emit(); }

}  // namespace tarry::lowering::cuda
