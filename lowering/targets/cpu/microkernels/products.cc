// The microkernels that multiply.

#include <mlir/Dialect/LLVMIR/LLVMDialect.h>

#include "lowering/targets/cpu/microkernels/builder.h"

namespace tarry::lowering::cpu {
namespace {

using graph::Op;
using microkernels::Dots;
using microkernels::kLineBytes;
using microkernels::Tile;
using microkernels::VectorUnit;
using mlir::Value;

Carried zeros(MicrokernelBuilder& b, Dtype packed, int count) {
  return Carried(count, b.real(b.vector_of(packed), 0));
}

llvm::SmallVector<Value> rows_of(MicrokernelBuilder& b, Value first, Value step, int count) {
  llvm::SmallVector<Value> rows;
  for (int row = 0; row < count; ++row) rows.push_back(b.at(first, b.times(step, row)));
  return rows;
}

// In each step of the depth, one unit of each row of lhs meets a whole row of the panel:
//
//            panel   b0 b1 b2 b3
//   lhs  a0          ## ## ## ##      Each ## is a vector of sums.
//        a1          ## ## ## ##
class TileEmitter {
 public:
  using Arguments = Tile::Arguments;

  TileEmitter(MicrokernelBuilder& builder, const Tile& tile)
      : b_(builder),
        tile_(tile),
        run_(tile.jumps ? b_.argument(&Arguments::run) : b_.integer(1)),
        row_step_(b_.argument(&Arguments::lhs_step)),
        unit_step_(b_.integer(VectorUnit::unit_bytes(tile.packed))),
        rhs_step_(b_.argument(&Arguments::rhs_step)),
        hints_(b_.argument(&Arguments::hints)) {
    if (tile.is_transposed) std::swap(row_step_, unit_step_);
    if (tile.epilogue)
      own_sums_ =
          mlir::LLVM::AllocaOp::create(b_, hints_.getType(), b_.vector_of(tile.packed),
                                       b_.integer(int64_t{tile.rows} * tile.vectors), kLineBytes);
  }

  void emit() {
    b_.for_each(b_.argument(&Arguments::strips), [&](Value strip) {
      top_ = b_.times(strip, tile_.rows);
      lhs_ = lhs_rows();
      sums_ = b_.at(b_.argument(&Arguments::sums), top_, b_.argument(&Arguments::sums_step));
      emit_strip();
    });
  }

 private:
  /// A strip of a table of addresses, from so many rows below the present strip's first.
  llvm::SmallVector<Value> rows_in(Value table, int below = 0) {
    llvm::SmallVector<Value> rows;
    for (int row = below; row < below + tile_.rows; ++row)
      rows.push_back(b_.look_up(table, b_.apply(Op::Add, {top_, b_.integer(row)})));
    return rows;
  }

  llvm::SmallVector<Value> lhs_rows() {
    if (tile_.jumps) return rows_in(b_.argument(&Arguments::lhs_rows));
    return rows_of(b_, b_.at(b_.argument(&Arguments::lhs), top_, row_step_), row_step_, tile_.rows);
  }

  void emit_strip() {
    // Where it jumps, the depth and a chain are counted in runs.
    const Value depth = quotient(b_.argument(&Arguments::depth), run_);
    const Value chain = quotient(b_.integer(tile_.chain), run_);
    const Value chains =
        quotient(b_.apply(Op::Add, {depth, b_.apply(Op::Sub, {chain, b_.integer(1)})}), chain);
    b_.for_each(b_.argument(&Arguments::panels), [&](Value panel) {
      tile_.epilogue ? fetch_next_result(panel) : fetch_sums(panel);
      b_.for_each(chains, [&](Value number) {
        const Value begin = b_.apply(Op::Mul, {number, chain});
        const Value end = b_.apply(Op::Minimum, {b_.apply(Op::Add, {begin, chain}), depth});
        const Carried sums = emit_chain(panel, begin, end);
        const Value adds = b_.apply(Op::Add, {b_.argument(&Arguments::adds), begin});
        const Carried places = places_of(panel);
        const Carried totals = b_.with_stored(adds, sums, places);
        const auto keep = [&] { b_.store_all(totals, places); };
        if (!tile_.epilogue) return keep();
        emit_if_else(
            b_, b_.apply(Op::Eq, b_.getI1Type(), {end, depth}), [&] { finish(panel, totals); },
            keep);
      });
    });
  }

  Value quotient(Value a, Value b) { return b_.createOrFold<mlir::arith::DivUIOp>(a, b); }

  /// Of each vector of a panel's sums.
  Carried places_of(Value panel) {
    const int64_t bytes = tile_.vectors * b_.unit.bytes;
    Value first = b_.at(sums_, b_.times(panel, bytes));
    Value step = b_.argument(&Arguments::sums_step);
    if (own_sums_) {
      const Value adds =
          b_.apply(Op::Ne, b_.getI1Type(), {b_.argument(&Arguments::adds), b_.integer(0)});
      first = mlir::LLVM::SelectOp::create(b_, adds, first, own_sums_);
      step = b_.apply(Op::Where, {adds, step, b_.integer(bytes)});
    }
    Carried places;
    for (const Value row : rows_of(b_, first, step, tile_.rows)) {
      for (int vector = 0; vector < tile_.vectors; ++vector)
        places.push_back(b_.at(row, vector * b_.unit.bytes));
    }
    return places;
  }

  int64_t columns() const { return tile_.vectors * b_.unit.lanes(tile_.packed); }

  Value column_of(Value panel) {
    return b_.apply(Op::Add, {b_.argument(&Arguments::column), b_.times(panel, columns())});
  }

  void fetch(llvm::ArrayRef<Value> rows, Value first_byte, int64_t bytes) {
    for (const Value row : rows) {
      for (int64_t byte = 0; byte < bytes; byte += kLineBytes)
        b_.prefetch(b_.at(b_.at(row, first_byte), byte), /*is_near=*/true);
    }
  }

  void fetch_sums(Value panel) {
    const int64_t bytes = tile_.vectors * b_.unit.bytes;
    const Value first = b_.at(sums_, b_.argument(&Arguments::sums_ahead));
    fetch(rows_of(b_, first, b_.argument(&Arguments::sums_step), tile_.rows),
          b_.times(panel, bytes), bytes);
  }

  /// A result is in no near cache, so the strip below has the time that it needs to arrive.
  void fetch_next_result(Value panel) {
    const int64_t bytes = graph::info(tile_.epilogue->stored).bytes;
    fetch(rows_in(b_.argument(&Arguments::result_rows), tile_.rows),
          b_.times(column_of(panel), bytes), columns() * bytes);
  }

  void finish(Value panel, llvm::ArrayRef<Value> totals) {
    const Value bias = b_.argument(&Arguments::bias);
    const Value left = column_of(panel);
    const Value* sums = totals.begin();
    for (const Value row : rows_in(b_.argument(&Arguments::result_rows))) {
      for (int64_t column = 0; column < columns(); column += b_.lanes(tile_.packed))
        b_.finish(*tile_.epilogue, *sums++, bias, row,
                  b_.apply(Op::Add, {left, b_.integer(column)}), /*mask=*/{});
    }
  }

  /// The loops carry the sums, and then the panel's row.
  Carried emit_chain(Value panel, Value begin, Value end) {
    const Value rhs =
        b_.at(b_.argument(&Arguments::rhs), panel, b_.argument(&Arguments::panel_step));
    Carried state = zeros(b_, tile_.packed, tile_.rows * tile_.vectors);
    state.push_back(b_.at(rhs, b_.apply(Op::Mul, {begin, run_}), rhs_step_));
    if (tile_.jumps) {
      state = emit_loop(b_, begin, end, 1, state, [&](Value number, const Carried& each) {
        const Value offset = b_.load(b_.getI64Type(), b_.at(b_.argument(&Arguments::run_offsets),
                                                            b_.times(number, sizeof(int64_t))));
        return emit_steps(offset, b_.apply(Op::Add, {offset, run_}), each);
      });
    } else {
      state = emit_steps(begin, end, state);
    }
    state.pop_back();
    return state;
  }

  /// Multiplies the units of each row from `begin` to `end`.
  Carried emit_steps(Value begin, Value end, Carried state) {
    const int64_t steps_per_hint = b_.unit.steps_per_hint(tile_.packed);
    const Value left = mlir::arith::RemUIOp::create(b_, b_.apply(Op::Sub, {end, begin}),
                                                    b_.integer(steps_per_hint));
    const Value whole = b_.apply(Op::Sub, {end, left});
    state = emit_loop(b_, begin, whole, steps_per_hint, state, [&](Value first, Carried each) {
      for (int hint = 0; hint < tile_.hints_at_once; ++hint) b_.follow_hint(hints_);
      for (int64_t step = 0; step < steps_per_hint; ++step) multiply(first, step, each);
      return each;
    });
    return emit_loop(b_, whole, end, 1, state, [&](Value step, Carried each) {
      multiply(step, 0, each);
      return each;
    });
  }

  void multiply(Value first, int64_t step, Carried& state) {
    const mlir::Type vector = b_.vector_of(tile_.packed);
    Value& rhs = state.back();
    llvm::SmallVector<Value> row;
    const int lanes = b_.lanes(tile_.packed);
    for (int64_t i = 0; i < tile_.vectors; ++i) {
      row.push_back(tile_.converts
                        ? b_.load_elements(*tile_.converts, rhs, b_.integer(i * lanes), lanes, {})
                        : b_.load(vector, b_.at(rhs, i * b_.unit.bytes)));
    }
    rhs = b_.at(rhs, rhs_step_);
    Value* sum = state.begin();
    for (const Value lhs : lhs_) {
      const Value unit = b_.load(mlir::getElementTypeOrSelf(vector),
                                 b_.at(b_.at(lhs, first, unit_step_), b_.times(unit_step_, step)));
      const Value everywhere = b_.widen(unit, b_.lanes(tile_.packed));
      for (const Value units : row) {
        *sum = b_.multiply_add(tile_.packed, everywhere, units, *sum);
        ++sum;
      }
    }
  }

  MicrokernelBuilder& b_;
  Tile tile_;
  /// Of the strip that is being emitted.
  llvm::SmallVector<Value> lhs_;
  Value sums_;
  Value top_;
  Value run_;
  /// In lhs, from one row to the next, and from one unit of a row to the next.
  Value row_step_;
  Value unit_step_;
  Value rhs_step_;
  Value hints_;
  /// Where a tile that has all of the depth keeps its sums between two chains.
  Value own_sums_;
};

}  // namespace

void emit(MicrokernelBuilder& b, const Tile& tile) {
  if (b.unit.uses_amx(tile.packed)) return emit_with_amx(b, tile);
  TileEmitter(b, tile).emit();
}

void emit(MicrokernelBuilder& b, const Dots& dots) {
  using Arguments = Dots::Arguments;
  const Dtype packed = dots.others.packed;
  const int count = b.lanes(packed) * static_cast<int>(VectorUnit::unit_elements(packed));
  const auto rows =
      rows_of(b, b.argument(&Arguments::rows), b.argument(&Arguments::rows_step), dots.rows);
  const Value step = b.argument(&Arguments::others_step);
  const Value total = b.argument(&Arguments::count);

  emit_loop(b, b.integer(0), total, dots.width, {}, [&](Value first_other, Carried none) {
    llvm::SmallVector<Value> others;
    Carried places;
    for (int i = 0; i < dots.width; ++i) {
      const Value number = b.apply(Op::Add, {first_other, b.integer(i)});
      const Value last = b.apply(Op::Sub, {total, b.integer(1)});
      others.push_back(
          b.at(b.argument(&Arguments::others), b.apply(Op::Minimum, {number, last}), step));
    }
    const auto multiply = [&](Value first, Value mask, Carried sums) {
      llvm::SmallVector<Value> loaded;
      for (const Value other : others) {
        loaded.push_back(
            b.as_units(b.load_elements(dots.others, other, first, count, mask), packed));
        const int64_t bytes = graph::info(dots.others.stored).bytes;
        const Value next = b.at(b.at(other, b.times(step, dots.width)), b.times(first, bytes));
        for (int64_t byte = 0; byte < count * bytes; byte += kLineBytes)
          b.prefetch(b.at(next, byte), /*is_near=*/false);
      }
      Value* sum = sums.begin();
      for (const Value row : rows) {
        const Value units =
            b.load(b.vector_of(packed), b.at(row, b.times(first, graph::info(packed).bytes)));
        for (const Value other : loaded) {
          *sum = b.multiply_add(packed, units, other, *sum);
          ++sum;
        }
      }
      return sums;
    };
    Carried sums = b.sweep(b.argument(&Arguments::depth), count,
                           zeros(b, packed, dots.rows * dots.width), multiply);
    for (Value& sum : sums) sum = b.fold_lanes(Op::Add, sum);
    const Value other_step = b.argument(&Arguments::sums_other_step);
    const Value corner = b.at(b.argument(&Arguments::sums), first_other, other_step);
    for (const Value row : rows_of(b, corner, b.argument(&Arguments::sums_row_step), dots.rows))
      places.append(rows_of(b, row, other_step, dots.width));
    b.store_or_add(b.argument(&Arguments::adds), sums, places);
    return none;
  });
}

}  // namespace tarry::lowering::cpu
