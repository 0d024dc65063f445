// Three sweeps over each row, with the arithmetic of attention's expansion: the greatest of the
// masked scores, their exponentials and the sums of those, and the results. Each sweep takes all
// the rows before the next starts, so that it does not wait for a row's lanes to be folded.

#include <limits>

#include <mlir/Dialect/LLVMIR/LLVMDialect.h>

#include "lowering/codegen/memory_access.h"
#include "lowering/codegen/representation.h"
#include "lowering/targets/cpu/microkernels/builder.h"
#include "lowering/targets/cpu/vector_math.h"

namespace tarry::lowering::cpu {
namespace {

using graph::Op;
using microkernels::Softmax;
using mlir::Value;

/// What the sweeps leave for each other about a row.
enum Note : uint8_t { kShift, kInverse, kMean, kNotes };

class RowEmitter {
 public:
  using Arguments = Softmax::Arguments;

  RowEmitter(MicrokernelBuilder& builder, const Softmax& softmax, Value notes, Value row)
      : b_(builder),
        softmax_(softmax),
        row_(row),
        notes_(b_.at(notes, b_.times(row, kNotes * sizeof(float)))),
        lanes_(Softmax::kVectors * b_.lanes(kFloat32)),
        vector_(LaneBuilder::with_lanes(b_.getF32Type(), lanes_)),
        scale_(b_.load(b_.getF32Type(), b_.argument(&Arguments::scale))),
        length_(b_.argument(&Arguments::length)),
        seen_(
            b_.apply(Op::Minimum, {advanced(b_.argument(&Arguments::seen_keys), &Arguments::growth),
                                   b_.argument(&Arguments::keys)})),
        scores_(b_.at(b_.argument(&Arguments::scores), row, b_.argument(&Arguments::scores_step))),
        gradients_(
            b_.at(b_.argument(&Arguments::gradients), row, b_.argument(&Arguments::scores_step))) {
    if (!softmax.drops) return;
    rate_ = b_.load(b_.getF32Type(), b_.argument(&Arguments::rate));
    boost_ = b_.apply(Op::Div, {real(1), b_.apply(Op::Sub, {real(1), rate_})});
    seed_ = b_.load(b_.getI64Type(), b_.argument(&Arguments::seed));
    counter_ = b_.load(b_.getI64Type(), b_.argument(&Arguments::counter));
  }

  void find_shift() {
    const Value greatest = mask_scores();
    note(kShift, where(equals(greatest, hidden()), real(0), greatest));
  }

  void find_weights() {
    const Carried sums = exponentiate(noted(kShift));
    const Value total = b_.fold_lanes(Op::Add, sums.front());
    const Value inverse = where(equals(total, real(0)), total, b_.apply(Op::Div, {real(1), total}));
    note(kInverse, inverse);
    if (softmax_.backward) note(kMean, times(b_.fold_lanes(Op::Add, sums.back()), inverse));
  }

  void find_results() {
    const Value inverse = noted(kInverse);
    const Value mean = softmax_.backward ? noted(kMean) : Value();
    emit_loop(b_, b_.integer(0), length_, lanes_, {}, [&](Value first, Carried none) {
      write_results(first, inverse, mean);
      return none;
    });
  }

 private:
  Value real(double value) { return b_.real(b_.getF32Type(), value); }
  void note(Note which, Value value) { b_.store(value, b_.at(notes_, which * sizeof(float))); }
  Value noted(Note which) { return b_.load(b_.getF32Type(), b_.at(notes_, which * sizeof(float))); }
  Value hidden() { return real(-std::numeric_limits<double>::infinity()); }
  Value times(Value x, Value y) { return b_.apply(Op::Mul, {x, y}); }
  Value equals(Value x, Value y) { return b_.apply(Op::Eq, b_.getI1Type(), {x, y}); }
  Value where(Value condition, Value x, Value y) { return b_.apply(Op::Where, {condition, x, y}); }
  Value advanced(Value start, int64_t Arguments::* step) {
    return b_.apply(Op::Add, {start, times(row_, b_.argument(step))});
  }
  Elements floats(Value row, Value first) {
    return {.pointer = row, .type = b_.getF32Type(), .position = first, .consecutive = lanes_};
  }

  Value is_seen(Value first) {
    const mlir::Type narrow = b_.getI32Type();
    const Value left =
        b_.apply(Op::Minimum, {b_.apply(Op::Sub, {seen_, first}), b_.integer(lanes_)});
    return b_.apply(Op::Lt, b_.getI1Type(),
                    {b_.lane_numbers(narrow, lanes_), b_.resize(left, narrow)});
  }

  Value mask_scores() {
    const auto visit = [&](bool is_whole) {
      return [this, is_whole](Value first, const Carried& before) -> Carried {
        const Value inside = is_whole ? Value() : is_seen(first);
        Value score = times(emit_load(b_, floats(scores_, first)), scale_);
        if (softmax_.mask) {
          const Value mask = emit_load(b_, {.pointer = b_.at(b_.argument(&Arguments::mask), row_,
                                                             b_.argument(&Arguments::mask_step)),
                                            .type = b_.element_of(*softmax_.mask),
                                            .position = first,
                                            .consecutive = lanes_,
                                            .mask = inside});
          score = softmax_.mask == kBool ? where(mask, score, hidden())
                                         : b_.apply(Op::Add, {score, mask});
        }
        if (inside) score = where(inside, score, hidden());
        emit_store(b_, score, floats(scores_, first));
        // This passes over a NaN, which then spoils the total.
        return {where(b_.apply(Op::Lt, b_.getI1Type(), {before.front(), score}), score,
                      before.front())};
      };
    };
    const Value whole =
        b_.apply(Op::Sub, {seen_, mlir::arith::RemUIOp::create(b_, seen_, b_.integer(lanes_))});
    Carried greatest =
        emit_loop(b_, b_.integer(0), whole, lanes_, {b_.neutral(Op::Max, vector_)}, visit(true));
    greatest = emit_loop(b_, whole, length_, lanes_, greatest, visit(false));
    return b_.fold_lanes(Op::Maximum, greatest.front());
  }

  Value is_kept(Value first) {
    constexpr int kBits = std::numeric_limits<float>::digits;
    const Value start =
        b_.apply(Op::Add, {advanced(b_.argument(&Arguments::position), &Arguments::keys), first});
    const Value bits = b_.apply(
        Op::Philox,
        {b_.apply(Op::Add, {start, b_.lane_numbers(b_.getI64Type(), lanes_)}), seed_, counter_});
    const Value high =
        b_.resize(b_.apply(Op::ShiftRight, {bits, b_.integer(64 - kBits)}), b_.getI32Type());
    return b_.apply(
        Op::Le, b_.getI1Type(),
        {rate_, times(b_.apply(Op::Convert, b_.getF32Type(), {high}), real(1.0 / (1 << kBits)))});
  }

  Value dropped(Value x, Value kept) { return kept ? where(kept, times(x, boost_), real(0)) : x; }

  /// Returns the weights' sums, and for backward those of their products with their gradients. A
  /// weight that is dropped is stored with a minus sign.
  Carried exponentiate(Value shift) {
    return emit_loop(
        b_, b_.integer(0), length_, lanes_, Carried(softmax_.backward ? 2 : 1, b_.real(vector_, 0)),
        [&](Value first, Carried sums) {
          const Value weight = exp_of_negative(
              b_, b_.apply(Op::Sub, {emit_load(b_, floats(scores_, first)), shift}));
          const Value kept = softmax_.drops ? is_kept(first) : Value();
          emit_store(
              b_, kept ? b_.apply(Op::CopySign, {weight, where(kept, real(1), real(-1))}) : weight,
              floats(scores_, first));
          sums.front() = b_.apply(Op::Add, {sums.front(), weight});
          if (!softmax_.backward) return sums;
          const Value by_share = where(
              is_seen(first), dropped(emit_load(b_, floats(gradients_, first)), kept), real(0));
          emit_store(b_, by_share, floats(gradients_, first));
          sums.back() = b_.apply(Op::Add, {sums.back(), times(weight, by_share)});
          return sums;
        });
  }

  void write_results(Value first, Value inverse, Value mean) {
    Value weight = emit_load(b_, floats(scores_, first));
    Value kept;
    if (softmax_.drops) {
      kept = b_.apply(Op::Lt, b_.getI1Type(), {real(0), b_.apply(Op::CopySign, {real(1), weight})});
      weight = b_.apply(Op::Abs, {weight});
    }
    const Value share = times(weight, inverse);
    write_operand(dropped(share, kept), &Arguments::shares, first);
    if (!softmax_.backward) return;
    const Value by_score =
        times(share, b_.apply(Op::Sub, {emit_load(b_, floats(gradients_, first)), mean}));
    if (softmax_.mask && softmax_.mask != kBool)
      emit_store(b_, by_score, floats(gradients_, first));
    write_operand(times(by_score, scale_), &Arguments::slopes, first);
  }

  void write_operand(Value value, std::byte* Arguments::* rows, Value first) {
    const Value row = b_.at(b_.argument(rows), row_, b_.argument(&Arguments::shares_step));
    value = softmax_.packed == kBFloat16 ? b_.resize(value, b_.getBF16Type())
                                         : narrowed(b_, value, b_.element_of(softmax_.seen));
    b_.store(value, b_.at(row, b_.times(first, graph::info(softmax_.packed).bytes)));
  }

  MicrokernelBuilder& b_;
  Softmax softmax_;
  Value row_;
  Value notes_;
  int lanes_;
  mlir::Type vector_;
  Value scale_;
  Value length_;
  /// How many keys the row sees.
  Value seen_;
  Value scores_;
  Value gradients_;
  Value rate_;
  Value boost_;
  Value seed_;
  Value counter_;
};

}  // namespace

void emit(MicrokernelBuilder& b, const Softmax& softmax) {
  const Value rows = b.argument(&Softmax::Arguments::rows);
  const Value notes = mlir::LLVM::AllocaOp::create(b, b.getType<mlir::LLVM::LLVMPointerType>(),
                                                   b.getF32Type(), b.times(rows, kNotes));
  for (const auto sweep :
       {&RowEmitter::find_shift, &RowEmitter::find_weights, &RowEmitter::find_results})
    b.for_each(rows, [&](Value row) { (RowEmitter(b, softmax, notes, row).*sweep)(); });
}

}  // namespace tarry::lowering::cpu
