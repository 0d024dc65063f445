// The microkernels that bring operands to those that multiply, and take their sums away.

#include <array>

#include "lowering/codegen/memory_access.h"
#include "lowering/targets/cpu/microkernels/builder.h"
#include "lowering/targets/cpu/transposes.h"

namespace tarry::lowering::cpu {
namespace {

using graph::Op;
using microkernels::Epilogue;
using microkernels::Pack;
using microkernels::Transpose;
using microkernels::VectorUnit;
using microkernels::Winograd;
using mlir::Value;

Value zip_lanes(LaneBuilder& b, Value first, Value second) {
  const int lanes = LaneBuilder::lanes_of(first);
  llvm::SmallVector<int64_t> picks;
  for (int64_t lane = 0; lane < lanes; ++lane) picks.append({lane, lanes + lane});
  return b.shuffle(first, second, picks);
}

/// What each of four points takes of each element along one side of a square.
using Shares = std::array<std::array<double, 4>, 4>;

Shares shares_of(Winograd::Square square) {
  switch (square) {
    case Winograd::kImage:
      return {{{1, 0, -1, 0}, {0, 1, 1, 0}, {0, -1, 1, 0}, {0, 1, 0, -1}}};
    case Winograd::kTaps:
      return {{{1, 0, 0}, {0.5, 0.5, 0.5}, {0.5, -0.5, 0.5}, {0, 0, 1}}};
    case Winograd::kOutputs:
      return {{{1, 0}, {1, 1}, {1, -1}, {0, -1}}};
  }
  llvm_unreachable("there are three kinds of square");
}

/// Transforms each row of a matrix, and returns the transpose. Twice that does both axes.
Carried transform_rows(LaneBuilder& b, const Winograd& transform, const Carried& matrix) {
  const Shares shares = shares_of(transform.square);
  const size_t from = transform.to_points ? transform.square : shares.size();
  const size_t to = transform.to_points ? shares.size() : transform.square;
  Carried result;
  for (size_t i = 0; i < to; ++i) {
    for (size_t row = 0; row < matrix.size(); row += from) {
      Value sum;
      for (size_t j = 0; j < from; ++j) {
        const double share = transform.to_points ? shares[i][j] : shares[j][i];
        if (share == 0) continue;
        const Value term = b.apply(Op::Mul, {matrix[row + j], b.real(matrix[0].getType(), share)});
        sum = sum ? b.apply(Op::Add, {sum, term}) : term;
      }
      result.push_back(sum);
    }
  }
  return result;
}

}  // namespace

void emit(MicrokernelBuilder& b, const Pack& pack) {
  using Arguments = Pack::Arguments;
  const Dtype packed = pack.conversion.packed;
  const int count = b.lanes(packed) *
                    (pack.interleaves ? 1 : static_cast<int>(VectorUnit::unit_elements(packed)));
  const Value panel_step = b.argument(&Arguments::panel_step);
  const Value length = b.argument(&Arguments::length);

  b.for_each(b.argument(&Arguments::rows), [&](Value row) {
    const Value table = b.argument(&Arguments::runs);
    const Value number = b.times(row, pack.interleaves ? 2 : 1);
    const Value run = b.look_up(table, number);
    const Value partner =
        pack.interleaves ? b.look_up(table, b.apply(Op::Add, {number, b.integer(1)})) : Value();
    const Value to = b.at(b.argument(&Arguments::to), row, b.argument(&Arguments::row_step));
    b.sweep(length, count, {}, [&](Value first, Value mask, Carried none) {
      Value elements = b.load_elements(pack.conversion, run, first, count, mask);
      if (partner)
        elements =
            zip_lanes(b, elements, b.load_elements(pack.conversion, partner, first, count, mask));
      Value panel = mlir::arith::DivUIOp::create(b, first, b.integer(count));
      const Value vector = b.take_digit(panel, b.integer(b.unit.panel_vectors(packed)));
      b.store(elements, b.at(b.at(to, panel, panel_step), b.times(vector, b.unit.bytes)));
      return none;
    });
  });
}

void emit(MicrokernelBuilder& b, const Transpose& transpose) {
  using Arguments = Transpose::Arguments;
  const Dtype dtype = transpose.unit_bytes == sizeof(float) ? kFloat32 : kFloat64;
  const int side = b.lanes(dtype);
  const Value from_step = b.argument(&Arguments::from_step);
  const Value to_step = b.argument(&Arguments::to_step);

  b.for_each(b.argument(&Arguments::squares), [&](Value square) {
    Value from = b.at(b.argument(&Arguments::from), b.times(square, b.unit.bytes));
    llvm::SmallVector<Value> rows;
    for (int row = 0; row < side; ++row, from = b.at(from, from_step))
      rows.push_back(b.load(b.vector_of(dtype), from));
    cpu::transpose(b, rows);
    Value to = b.at(b.argument(&Arguments::to), b.times(square, side), to_step);
    for (const Value row : rows) b.store(row, std::exchange(to, b.at(to, to_step)));
  });
}

void emit(MicrokernelBuilder& b, const Epilogue& epilogue) {
  using Arguments = Epilogue::Arguments;
  const Dtype accumulator = graph::widened(epilogue.stored);
  const int count = b.lanes(accumulator);
  const Value bias = b.argument(&Arguments::bias);
  const Value length = b.argument(&Arguments::length);

  b.for_each(b.argument(&Arguments::count), [&](Value row) {
    const Value sums = b.at(b.argument(&Arguments::sums), row, b.argument(&Arguments::sums_step));
    const Value result = b.look_up(b.argument(&Arguments::rows), row);
    b.sweep(length, count, {}, [&](Value first, Value mask, Carried none) {
      const Value finished = emit_load(b, {.pointer = sums,
                                           .type = b.element_of(accumulator),
                                           .position = first,
                                           .consecutive = count,
                                           .mask = mask});
      b.finish(epilogue, finished, bias, result, first, mask);
      return none;
    });
  });
}

void emit(MicrokernelBuilder& b, const Winograd& transform) {
  using Arguments = Winograd::Arguments;
  const int area = transform.square * transform.square;
  const int count = b.lanes(kFloat32);
  const mlir::Type vector = b.vector_of(kFloat32);
  const Value point_step = b.argument(&Arguments::point_step);

  const auto visit = [&](Value square, const Carried& check) {
    const Value table =
        b.at(b.argument(&Arguments::pixels), b.times(square, area * int64_t{sizeof(void*)}));
    const Value points =
        b.at(b.argument(&Arguments::points), square, b.argument(&Arguments::square_step));
    return b.sweep(b.argument(&Arguments::channels), count, check,
                   [&](Value first, Value mask, Carried state) {
                     const auto channels = [&](Value pixel) {
                       return Elements{.pointer = pixel,
                                       .type = b.getF32Type(),
                                       .position = first,
                                       .consecutive = count,
                                       .mask = mask};
                     };
                     const auto pixel = [&](int number) {
                       return channels(b.look_up(table, b.integer(number)));
                     };
                     Value point = b.at(points, b.times(first, sizeof(float)));
                     const auto next_point = [&] {
                       return std::exchange(point, b.at(point, point_step));
                     };

                     Carried values;
                     for (int i = 0; i < (transform.to_points ? area : Winograd::kPoints); ++i)
                       values.push_back(transform.to_points ? emit_load(b, pixel(i))
                                                            : b.load(vector, next_point()));
                     values = transform_rows(b, transform, transform_rows(b, transform, values));
                     if (transform.to_points) {
                       for (const Value value : values) b.store(value, next_point());
                       return state;
                     }
                     const Value bias = emit_load(b, channels(b.argument(&Arguments::bias)));
                     Value zero = b.real(vector, 0);
                     for (int i = 0; i < area; ++i) {
                       zero = b.multiply_add(kFloat32, values[i], b.real(vector, 0), zero);
                       emit_store(b, b.apply(Op::Add, {values[i], bias}), pixel(i));
                     }
                     if (mask) zero = b.apply(Op::Where, {mask, zero, b.real(vector, 0)});
                     return Carried{b.apply(Op::Add, {state.front(), zero})};
                   });
  };
  const Carried check =
      emit_loop(b, b.integer(0), b.argument(&Arguments::squares), 1, {b.real(vector, 0)}, visit);
  if (!transform.to_points)
    b.store_or_add(b.integer(1), b.fold_lanes(Op::Add, check.front()),
                   b.argument(&Arguments::check));
}

}  // namespace tarry::lowering::cpu
