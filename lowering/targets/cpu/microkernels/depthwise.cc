// The microkernels of a depthwise convolution, which has its channels in the lanes.

#include <bit>

#include "lowering/targets/cpu/microkernels/builder.h"

namespace tarry::lowering::cpu {
namespace {

using microkernels::Depthwise;
using mlir::Value;

class DepthwiseEmitter {
 public:
  using Arguments = Depthwise::Arguments;

  DepthwiseEmitter(MicrokernelBuilder& builder, const Depthwise& form)
      : b_(builder),
        form_(form),
        vector_(b_.vector_of(form.dtype)),
        pixel_bytes_(Depthwise::kVectors * b_.unit.bytes),
        image_x_step_(b_.argument(&Arguments::image_x_step)),
        factors_(b_.argument(&Arguments::factors)),
        factors_x_step_(b_.argument(&Arguments::factors_x_step)),
        width_(b_.argument(&Arguments::width)),
        turn_step_(b_.argument(&Arguments::turn_step)) {}

  void emit() {
    b_.for_each(b_.argument(&Arguments::groups), [&](Value group) {
      const Value corner = b_.at(b_.argument(&Arguments::image),
                                 b_.times(group, form_.outputs * form_.spacing * pixel_bytes_));
      const Value sums =
          b_.at(b_.argument(&Arguments::sums), b_.times(group, form_.outputs * pixel_bytes_));
      if (form_.turns_factors) {
        sum_each_turn(corner, sums);
      } else {
        sum_all_turns(corner, sums);
      }
    });
  }

 private:
  /// One vector of each pixel, and how far its factors are turned. It has a sum for each output.
  struct Strand {
    int part;
    int turn;
  };
  using Strands = llvm::ArrayRef<Strand>;

  static llvm::SmallVector<Strand> strands_of(int turns) {
    llvm::SmallVector<Strand> strands;
    for (int part = 0; part < Depthwise::kVectors; ++part) {
      for (int turn = 0; turn < turns; ++turn) strands.push_back({part, turn});
    }
    return strands;
  }

  /// The sums move on by one lane after each turn, so that they end where they began.
  void sum_all_turns(Value corner, Value to) {
    const auto strands = strands_of(1);
    const auto take_turn = [&](Value turn, const Carried& before) {
      Carried sums = slide(strands, corner, b_.at(factors_, turn, turn_step_), before);
      for (Value& sum : sums) sum = turned(sum, 1);
      return sums;
    };
    store(strands,
          emit_loop(b_, b_.integer(0), b_.integer(form_.turns), 1, zeros(strands), take_turn), to);
  }

  /// The strands that the registers can hold share their loads.
  void sum_each_turn(Value corner, Value to) {
    const size_t at_once = std::bit_floor<size_t>(
        std::max(b_.unit.registers * 3 / 4 / form_.outputs, Depthwise::kVectors));
    const auto all = strands_of(form_.turns);
    for (size_t first = 0; first < all.size(); first += at_once) {
      const Strands some = Strands(all).drop_front(first).take_front(at_once);
      store(some, slide(some, corner, factors_, zeros(some)), to);
    }
  }

  Carried slide(Strands strands, Value corner, Value factors, const Carried& start) {
    const auto add_row = [&](Value y, const Carried& before) {
      const Value image_row = b_.at(corner, y, b_.argument(&Arguments::image_y_step));
      const Value factors_row = b_.at(factors, y, b_.argument(&Arguments::factors_y_step));
      return emit_loop(b_, b_.integer(0), width_, 1, before, [&](Value x, Carried sums) {
        return add_products(strands, b_.at(image_row, x, image_x_step_),
                            b_.at(factors_row, x, factors_x_step_), std::move(sums));
      });
    };
    return emit_loop(b_, b_.integer(0), b_.argument(&Arguments::height), 1, start, add_row);
  }

  Carried add_products(Strands strands, Value image, Value factors, Carried sums) {
    Value* sum = sums.begin();
    for (const auto [part, turn] : strands) {
      const int64_t offset = part * b_.unit.bytes;
      const Value factor = turned(b_.load(vector_, b_.at(factors, offset)), turn);
      for (int i = 0; i < form_.outputs; ++i, ++sum) {
        const Value met = b_.load(vector_, b_.at(image, i * form_.spacing * pixel_bytes_ + offset));
        *sum = b_.multiply_add(form_.dtype, met, factor, *sum);
      }
    }
    return sums;
  }

  /// Each lane takes the one that lies so far on, counting round its group.
  Value turned(Value vector, int by) {
    if (by % form_.turns == 0) return vector;
    llvm::SmallVector<int64_t> picks;
    for (int lane = 0; lane < b_.lanes(form_.dtype); ++lane)
      picks.push_back(lane - lane % form_.turns + (lane + by) % form_.turns);
    return b_.shuffle(vector, vector, picks);
  }

  Carried zeros(Strands strands) {
    return Carried(strands.size() * form_.outputs, b_.real(vector_, 0));
  }

  void store(Strands strands, const Carried& sums, Value to) {
    llvm::SmallVector<Value> addresses;
    for (const auto [part, turn] : strands) {
      const Value first = b_.at(to, b_.times(turn_step_, turn));
      for (int i = 0; i < form_.outputs; ++i)
        addresses.push_back(b_.at(first, i * pixel_bytes_ + part * b_.unit.bytes));
    }
    b_.store_or_add(b_.argument(&Arguments::adds), sums, addresses);
  }

  MicrokernelBuilder& b_;
  const Depthwise& form_;
  mlir::Type vector_;
  int64_t pixel_bytes_;
  Value image_x_step_;
  Value factors_;
  Value factors_x_step_;
  Value width_;
  Value turn_step_;
};

}  // namespace

void emit(MicrokernelBuilder& b, const Depthwise& depthwise) {
  DepthwiseEmitter(b, depthwise).emit();
}

// A pixel has too few vectors to pay for a loop, so the inner loops of these two go along a row.

void emit(MicrokernelBuilder& b, const microkernels::Stage& stage) {
  using Arguments = microkernels::Stage::Arguments;
  const microkernels::Conversion& conversion = stage.conversion;
  const int lanes = b.lanes(conversion.packed);
  const Value x_step = b.argument(&Arguments::from_x_step);
  const Value ahead = b.argument(&Arguments::ahead);

  b.for_each(b.argument(&Arguments::height), [&](Value y) {
    const Value from = b.at(b.argument(&Arguments::from), y, b.argument(&Arguments::from_y_step));
    const Value to = b.at(b.argument(&Arguments::to), y, b.argument(&Arguments::to_y_step));
    b.sweep(b.argument(&Arguments::channels), lanes, {},
            [&](Value first, Value mask, Carried none) {
              const Value fetched =
                  b.at(b.at(from, ahead), b.times(first, graph::info(conversion.stored).bytes));
              const Value staged = b.at(to, b.times(first, b.unit.bytes / lanes));
              b.for_each(b.argument(&Arguments::width), [&](Value x) {
                b.prefetch(b.at(fetched, x, x_step), /*is_near=*/false);
                b.store(b.load_elements(conversion, b.at(from, x, x_step), first, lanes, mask),
                        b.at(staged, b.times(x, Depthwise::kVectors * b.unit.bytes)));
              });
              return none;
            });
  });
}

void emit(MicrokernelBuilder& b, const microkernels::Unstage& unstage) {
  using Arguments = microkernels::Unstage::Arguments;
  const Dtype stored = unstage.epilogue.stored;
  const int lanes = b.lanes(stored);
  const Value to = b.argument(&Arguments::to);
  const Value x_step = b.argument(&Arguments::to_x_step);
  const Value bias = b.argument(&Arguments::bias);
  const Value ahead = b.argument(&Arguments::ahead);

  b.sweep(b.argument(&Arguments::channels), lanes, {}, [&](Value first, Value mask, Carried none) {
    const Value fetched = b.at(b.at(to, ahead), b.times(first, graph::info(stored).bytes));
    const Value sums = b.at(b.argument(&Arguments::sums), b.times(first, b.unit.bytes / lanes));
    b.for_each(b.argument(&Arguments::width), [&](Value x) {
      const Value pixel = b.at(sums, b.times(x, Depthwise::kVectors * b.unit.bytes));
      b.prefetch(b.at(fetched, x, x_step), /*is_near=*/false);
      b.finish(unstage.epilogue, b.load(b.vector_of(stored), pixel), bias, b.at(to, x, x_step),
               first, mask);
    });
    return none;
  });
}

}  // namespace tarry::lowering::cpu
