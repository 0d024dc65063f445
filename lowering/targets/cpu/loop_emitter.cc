#include "lowering/targets/cpu/loop_emitter.h"

#include <mlir/Dialect/Func/IR/FuncOps.h>
#include <mlir/Dialect/LLVMIR/LLVMDialect.h>

#include "lowering/codegen/accumulators.h"
#include "lowering/codegen/body_emitter.h"
#include "lowering/codegen/representation.h"
#include "lowering/targets/cpu/sweeps.h"
#include "lowering/targets/cpu/tiling.h"
#include "lowering/targets/cpu/transposes.h"

namespace tarry::lowering::cpu {
namespace {

namespace arith = mlir::arith;
using graph::Op;
using microkernels::kLineBytes;
using mlir::Value;

class LoopEmitter {
 public:
  LoopEmitter(ir::KernelOp kernel, mlir::Block& entry, const microkernels::VectorUnit& unit)
      : b_(kernel.getLoc(), &entry, entry.end()),
        entry_(entry),
        plan_(kernel),
        tiling_(plan_, unit),
        sweeps_(plan_),
        body_(b_, kernel, plan_, entry.getArgument(0), {.index = b_.getI64Type()}),
        stores_(operations(llvm::to_vector(kernel.getOps<ir::StoreOp>()))) {
    b_.cpu = &unit;
  }

  void emit() {
    for (const Sweeps::Kept& kept : sweeps_.kept)
      rows_.push_back(allocate(kept.value, plan_.extents.back() + tiling_.lanes));
    for (ir::LoadOp load : tiling_.crosswise)
      transposed_.push_back(allocate(load, tiling_.side * (tiling_.transposed + tiling_.side)));
    Point origin = body_.origin();
    body_.hoist(stores_, origin);
    emit_loop(b_, entry_.getArgument(1), entry_.getArgument(2), 1, {},
              [&](Value piece, Carried none) {
                emit_piece(piece, origin);
                return none;
              });
    mlir::func::ReturnOp::create(b_);
  }

 private:
  Value allocate(Value like, int64_t count) {
    return mlir::LLVM::AllocaOp::create(b_, entry_.getArgument(0).getType(),
                                        held_type(like.getType()), b_.integer(count), kLineBytes);
  }

  Value groups_of(Value count, int64_t each) {
    return b_.createOrFold<arith::DivUIOp>(b_.apply(Op::Add, {count, b_.integer(each - 1)}),
                                           b_.integer(each));
  }

  /// Whether the last axis may take more than one piece.
  bool has_blocks() const {
    const int64_t extent = plan_.extents.back();
    return tiling_.block > 0 && (mlir::ShapedType::isDynamic(extent) || extent > tiling_.block);
  }

  void emit_piece(Value piece, Point at) {
    // Short axes may interleave with the last in memory, so their pieces follow one another.
    for (size_t axis = plan_.last_axis(); axis-- > 0;) {
      if (plan_.sequential[axis] || plan_.extents[axis] <= 0 || !is_short_step(plan_.extents[axis]))
        break;
      at.indices[axis] = b_.take_digit(piece, body_.extent(axis));
    }
    Value begin = b_.integer(0);
    Value end = body_.extent(plan_.last_axis());
    if (has_blocks()) {
      const Value block = b_.integer(tiling_.block);
      begin = b_.apply(Op::Mul, {b_.take_digit(piece, groups_of(end, tiling_.block)), block});
      end = b_.apply(Op::Minimum, {b_.apply(Op::Add, {begin, block}), end});
    }
    for (size_t axis = plan_.last_axis(); axis-- > 0;) {
      if (plan_.sequential[axis] || at.indices[axis]) continue;
      at.indices[axis] = b_.take_digit(
          piece, groups_of(body_.extent(axis), axis == tiling_.across ? tiling_.side : 1));
    }

    tiling_.across ? emit_transposing(begin, end, at) : emit_row(begin, end, at);
  }

  void emit_row(Value begin, Value end, Point& at) {
    if (tiling_.block == 0) return emit_passes_and_stores(at);
    body_.hoist(stores_, at);
    sweep(begin, end, at, {}, [&](Point& lanes, Carried none) {
      emit_passes_and_stores(lanes);
      return none;
    });
  }

  /// A crosswise load's buffer has a row for each of the piece's indices across, and then a square.
  Elements in_buffer(size_t load, Value row, Value column, int lanes) {
    return {.pointer = transposed_[load],
            .type = held_type(tiling_.crosswise[load].getType()),
            .position = b_.apply(
                Op::Add,
                {b_.apply(Op::Mul, {row, b_.integer(tiling_.transposed + tiling_.side)}), column}),
            .consecutive = lanes};
  }

  void emit_transposing(Value begin, Value end, Point at) {
    const size_t across = *tiling_.across;
    const int side = tiling_.side;
    const Value top = at.indices[across] =
        b_.apply(Op::Mul, {at.indices[across], b_.integer(side)});
    const bool is_even =
        mlir::ShapedType::isStatic(plan_.extents[across]) && plan_.extents[across] % side == 0;
    const Value rows =
        is_even ? b_.integer(side)
                : b_.apply(Op::Minimum,
                           {b_.apply(Op::Sub, {body_.extent(across), top}), b_.integer(side)});

    Point column = at;
    column.lanes = side;
    column.lane_axis = across;
    if (!is_even) column.mask = first_lanes(side, rows);
    emit_loop(b_, begin, end, side, {}, [&](Value left, Carried none) {
      for (size_t load = 0; load < transposed_.size(); ++load)
        transpose_square(load, column, left, begin, end);
      prefetch_stores(at, left, rows);
      return none;
    });
    emit_loop(b_, b_.integer(0), rows, 1, {}, [&](Value row, Carried none) {
      Point line = at;
      line.indices[across] = b_.apply(Op::Add, {top, row});
      transposed_row_ = {.number = row, .begin = begin};
      emit_row(begin, end, line);
      return none;
    });
  }

  void transpose_square(size_t load, const Point& column, Value left, Value begin, Value end) {
    const int side = tiling_.side;
    const Value square = b_.integer(tiling_.transposed);
    const Value count = b_.apply(Op::Minimum, {b_.apply(Op::Sub, {end, left}), b_.integer(side)});
    emit_loop(b_, b_.integer(0), count, 1, {}, [&](Value i, Carried none) {
      Point each = column;
      each.indices[plan_.last_axis()] = b_.apply(Op::Add, {left, i});
      prefetch_load(tiling_.crosswise[load], each);
      emit_store(b_, body_.evaluate(tiling_.crosswise[load], each),
                 in_buffer(load, i, square, side));
      return none;
    });
    llvm::SmallVector<Value> vectors;
    for (int i = 0; i < side; ++i)
      vectors.push_back(emit_load(b_, in_buffer(load, b_.integer(i), square, side)));
    transpose(b_, vectors);
    for (int i = 0; i < side; ++i)
      emit_store(b_, vectors[i],
                 in_buffer(load, b_.integer(i), b_.apply(Op::Sub, {left, begin}), side));
  }

  /// The same place in a piece that comes soon: in the next block, or else in the next plane if a
  /// plane is small.
  std::optional<Point> ahead_of(Point at) {
    constexpr int64_t kLargestPlane = 1 << 14;
    const size_t across = *tiling_.across;
    const bool is_small = across > 0 && plan_.extents[across] > 0 && plan_.extents.back() > 0 &&
                          plan_.extents[across] * plan_.extents.back() <= kLargestPlane;
    if (!has_blocks() && !is_small) return std::nullopt;
    Value& index = at.indices[has_blocks() ? plan_.last_axis() : across - 1];
    index = b_.apply(Op::Add, {index, b_.integer(has_blocks() ? tiling_.block : 1)});
    return at;
  }

  /// A piece reads in one burst and then writes in another, so memory would be idle for half of it.
  void prefetch_load(ir::LoadOp load, const Point& at) {
    std::optional<Point> ahead = ahead_of(at);
    if (!ahead) return;
    if (const std::optional<Elements> run = body_.run_along(*load, plan_.last_axis(), *ahead))
      emit_prefetch(b_, *run, 0, /*to_write=*/false);
  }

  /// The rows that a square will go to lie apart, and may be in another core's cache.
  void prefetch_stores(const Point& corner, Value left, Value rows) {
    const size_t across = *tiling_.across;
    emit_loop(b_, b_.integer(0), rows, 1, {}, [&](Value row, Carried none) {
      Point at = corner;
      at.indices[across] = b_.apply(Op::Add, {corner.indices[across], row});
      at.indices[plan_.last_axis()] = left;
      at.lanes = tiling_.side;
      at.lane_axis = plan_.last_axis();
      if (!has_blocks()) at = ahead_of(at).value_or(at);
      for (mlir::Operation* store : stores_) {
        if (const std::optional<Elements> run = body_.run_along(*store, across, at))
          emit_prefetch(b_, *run, 0, /*to_write=*/true);
      }
      return none;
    });
  }

  Value first_lanes(int lanes, Value count) {
    const mlir::Type narrow = b_.getI32Type();
    return b_.apply(Op::Lt, b_.getI1Type(),
                    {b_.lane_numbers(narrow, lanes), b_.resize(count, narrow)});
  }

  /// All that happens for one index of the parallel axes.
  void emit_passes_and_stores(Point& at) {
    for (const auto& pass : plan_.passes) emit_pass(pass, at);
    if (!plan_.iteration_stores.empty() && !sweeps_.stores_in_last_pass) {
      over_sequential(0, operations(plan_.iteration_stores), at, Accumulators(b_), {},
                      [&](Point& each, Carried none) {
                        if (plan_.passes.empty()) prefetch(each);
                        body_.store(plan_.iteration_stores, each);
                        return none;
                      });
    }
    body_.store(plan_.final_stores, at);
  }

  void emit_pass(llvm::ArrayRef<ir::AccumulateOp> pass, Point& at) {
    const bool along_rows = tiling_.block == 0;
    const bool stores = sweeps_.stores_in_last_pass && at.passes_done + 1 == plan_.passes.size();
    llvm::SmallVector<mlir::Operation*> users = operations(pass);
    if (stores) llvm::append_range(users, operations(plan_.iteration_stores));
    const Accumulators accumulators(b_, pass, along_rows ? tiling_.lanes : at.lanes, is_short());
    Carried totals = over_sequential(
        0, users, at, accumulators, accumulators.start(), [&](Point& each, Carried sums) {
          if (!along_rows) prefetch(each);
          sums = body_.accumulate(pass, std::move(sums), each, along_rows ? each.mask : Value());
          keep(each);
          if (stores) body_.store(plan_.iteration_stores, each);
          return sums;
        });
    totals = accumulators.finish(std::move(totals));
    for (auto [total, op] : llvm::zip(totals, llvm::to_vector(pass))) {
      body_.finish(op, along_rows ? b_.fold_lanes(combiner_of(op.getPrimitive()), total) : total,
                   at);
    }
    ++at.passes_done;
  }

  /// How many indices of an axis its loop takes at a time.
  int step_along(size_t axis) const {
    return axis == plan_.last_axis() ? std::max(tiling_.lanes, 1) : 1;
  }

  size_t innermost_sequential() const {
    size_t axis = plan_.last_axis();
    while (!plan_.sequential[axis]) --axis;
    return axis;
  }

  bool is_short() const {
    if (plan_.sequential.count() != 1) return plan_.sequential.none();
    const size_t axis = innermost_sequential();
    return mlir::ShapedType::isStatic(plan_.extents[axis]) &&
           plan_.extents[axis] <= Accumulators::kLongestChain * step_along(axis);
  }

  Elements place_of(size_t kept, const Point& at) {
    return {.pointer = rows_[kept],
            .type = held_type(sweeps_.kept[kept].value.getType()),
            .position = at.indices[plan_.last_axis()],
            .consecutive = at.lanes};
  }

  void keep(Point& at) {
    for (const auto [number, kept] : llvm::enumerate(sweeps_.kept)) {
      if (kept.pass == at.passes_done)
        emit_store(b_, body_.evaluate(kept.value, at), place_of(number, at));
    }
  }

  /// Reads what has been transposed, and what earlier passes kept.
  void recall(Point& at) {
    for (const auto [number, load] : llvm::enumerate(tiling_.crosswise)) {
      const Value column =
          b_.apply(Op::Sub, {at.indices[plan_.last_axis()], transposed_row_.begin});
      at.known[load] = emit_load(b_, in_buffer(number, transposed_row_.number, column, at.lanes));
    }
    for (const auto [number, kept] : llvm::enumerate(sweeps_.kept)) {
      if (kept.pass < at.passes_done) at.known[kept.value] = emit_load(b_, place_of(number, at));
    }
  }

  /// A column is one short run in each row, which the processor does not see coming. Nothing of
  /// the present row may have been emitted at the point yet.
  void prefetch(const Point& at) {
    constexpr int64_t kRowsAhead = 6;
    constexpr int64_t kLeastElements = 1 << 16;
    const bool is_static = llvm::none_of(plan_.extents, mlir::ShapedType::isDynamic);
    if (at.mask || at.lanes == 0 || tiling_.block == 0 || plan_.sequential.none()) return;
    if (is_static && llvm::product_of(plan_.extents) < kLeastElements) return;
    const size_t axis = innermost_sequential();
    Point ahead = at;
    // The index of a gather or a scatter is really loaded, so it must exist.
    ahead.indices[axis] =
        b_.apply(Op::Minimum, {b_.apply(Op::Add, {at.indices[axis], b_.integer(kRowsAhead)}),
                               b_.apply(Op::Sub, {body_.extent(axis), b_.integer(1)})});
    for (mlir::Operation& op : plan_.body) {
      // The taps of a window lie in the run at hand.
      auto load = mlir::dyn_cast<ir::LoadOp>(op);
      if (load && llvm::is_contained({-1, 1}, load.getStaticStrides()[axis])) continue;
      std::optional<Elements> run = body_.run_along(op, axis, ahead);
      if (!run && plan_.passes.empty()) run = body_.indexed_run(op, ahead);
      if (!run) continue;
      const int64_t bytes = ir::element_bytes(run->type);
      for (int64_t lane = 0; lane < run->consecutive; lane += kLineBytes / bytes)
        emit_prefetch(b_, *run, lane, /*to_write=*/!load);
    }
  }

  /// Loops over the sequential axes from `axis` on, hoisting what `users` need at each level.
  Carried over_sequential(size_t axis, llvm::ArrayRef<mlir::Operation*> users, Point& at,
                          const Accumulators& accumulators, Carried carried, PointBody body) {
    while (axis < plan_.rank() && !plan_.sequential[axis]) ++axis;
    if (axis == plan_.rank()) return body(at, std::move(carried));
    body_.hoist(users, at);
    const auto loop = [&](Value begin, Value end, Carried first) {
      if (axis == plan_.last_axis()) return sweep(begin, end, at, std::move(first), body);
      return emit_loop(b_, begin, end, 1, first, [&](Value index, Carried state) {
        Point inner = at;
        inner.indices[axis] = index;
        return over_sequential(axis + 1, users, inner, accumulators, std::move(state), body);
      });
    };
    const Value zero = b_.integer(0);
    if (axis != innermost_sequential()) return loop(zero, body_.extent(axis), std::move(carried));
    return accumulators.over(zero, body_.extent(axis), step_along(axis), std::move(carried), loop);
  }

  /// Loops over the last axis in whole vectors, and then over the tail that they leave.
  Carried sweep(Value begin, Value end, const Point& at, Carried carried, PointBody body) {
    const auto visit = [&](Value index, int lanes, Value mask, Carried state) {
      Point inner = at;
      inner.indices[plan_.last_axis()] = index;
      inner.lanes = lanes;
      inner.lane_axis = plan_.last_axis();
      inner.mask = mask;
      recall(inner);
      return body(inner, std::move(state));
    };
    const int step = step_along(plan_.last_axis());
    const std::optional<int> tail = tiling_.tail;
    const Value left =
        tail == 0 ? b_.integer(0) : b_.createOrFold<arith::RemUIOp>(end, b_.integer(step));
    const Value whole = b_.apply(Op::Sub, {end, left});

    carried = emit_loop(b_, begin, whole, step, carried, [&](Value index, Carried state) {
      return visit(index, tiling_.lanes, {}, std::move(state));
    });
    const int lanes = tiling_.tail_lanes;
    return emit_loop(b_, whole, end, lanes, carried, [&](Value index, Carried state) {
      const Value count = tail ? b_.integer(*tail) : b_.apply(Op::Sub, {end, index});
      return visit(index, lanes, tail == lanes ? Value() : first_lanes(lanes, count),
                   std::move(state));
    });
  }

  LaneBuilder b_;
  mlir::Block& entry_;
  KernelPlan plan_;
  Tiling tiling_;
  Sweeps sweeps_;
  BodyEmitter body_;
  llvm::SmallVector<mlir::Operation*> stores_;
  /// For each value that is kept.
  llvm::SmallVector<Value> rows_;
  /// For each crosswise load.
  llvm::SmallVector<Value> transposed_;
  /// The row of those buffers that is being read, and the index of its first element.
  struct {
    Value number;
    Value begin;
  } transposed_row_;
};

}  // namespace

mlir::LogicalResult emit_loops(mlir::ModuleOp module, const microkernels::VectorUnit& unit) {
  for (auto kernel : llvm::make_early_inc_range(module.getOps<ir::KernelOp>())) {
    mlir::OpBuilder builder(kernel);
    const mlir::Type word = builder.getI64Type();
    auto function = mlir::func::FuncOp::create(
        builder, kernel.getLoc(), kernel.getSymName(),
        builder.getFunctionType({builder.getType<mlir::LLVM::LLVMPointerType>(), word, word}, {}));
    LoopEmitter(kernel, *function.addEntryBlock(), unit).emit();
    kernel.erase();
  }
  return mlir::success();
}

}  // namespace tarry::lowering::cpu
