#include "lazy/ops/random.h"

#include <numbers>

#include "graph/shape_rules.h"
#include "lazy/ops/arithmetic.h"
#include "lazy/recording/generator.h"
#include "lazy/recording/observing.h"
#include "lazy/recording/sessions.h"
#include "tarry/creation.h"
#include "tarry/devices.h"

namespace tarry {
namespace {

using graph::Op;
using lazy::Literal;
namespace record = lazy::record;

/// A float32 and a float64 hold so many random bits exactly.
constexpr int kFloatBits = 24;
constexpr int kDoubleBits = 53;
constexpr double kFloatStep = 1.0 / (1 << kFloatBits);
constexpr double kDoubleStep = 1.0 / (int64_t{1} << kDoubleBits);

/// The random bits of one op, which takes one counter.
class Draw {
 public:
  Draw(std::string_view caller, const Dims& shape) : caller_(caller) {
    graph::check_sizes(caller, shape);
    state_ = lazy::take_random_states();
    positions_ = record::iota(lazy::session_of(current_device()), shape);
  }

  /// 64 for each element.
  Tensor bits() const { return bits_at(positions_); }
  /// 64 more, from the negative positions, which no element has.
  Tensor more_bits() const { return bits_at(~positions_); }

 private:
  Tensor bits_at(const Tensor& positions) const {
    return record::map(caller_, Op::Philox, kInt64,
                       {positions, Scalar(state_.seed), Scalar(state_.counter)});
  }

  std::string_view caller_;
  lazy::RandomState state_;
  Tensor positions_;
};

Tensor high_bits(const Tensor& bits) {
  return record::map("rand", Op::ShiftRight, kInt64, {bits, Literal(64 - kFloatBits)});
}

Tensor low_bits(const Tensor& bits, int count) {
  return record::map("rand", Op::Modulo, kInt64, {bits, Literal(int64_t{1} << count)});
}

Tensor double_fraction(const Tensor& bits) {
  return low_bits(bits, kDoubleBits).to(kFloat64) * Literal(kDoubleStep);
}

/// Box and Muller's transform, of a number in (0, 1] and an angle.
Tensor box_muller(const Tensor& above_zero, const Tensor& angle) {
  return (above_zero.log() * Literal(-2)).sqrt() * angle.cos();
}

}  // namespace

Tensor lazy::uniform(const Dims& shape, Dtype dtype) {
  const Tensor bits = Draw("rand", shape).bits();
  return dtype == kFloat64 ? double_fraction(bits) : high_bits(bits) * Literal(kFloatStep);
}

Tensor lazy::normal(const Dims& shape, Dtype dtype) {
  constexpr double kTurn = 2 * std::numbers::pi;
  const Draw draw("randn", shape);
  const Tensor bits = draw.bits();
  if (dtype == kFloat64) {
    return box_muller(Literal(1) - double_fraction(bits),
                      double_fraction(draw.more_bits()) * Literal(kTurn));
  }
  return box_muller((high_bits(bits) + Literal(1)) * Literal(kFloatStep),
                    low_bits(bits, kFloatBits) * Literal(kTurn * kFloatStep));
}

Tensor lazy::exponential(const Dims& shape, Dtype dtype) {
  const double step = dtype == kFloat64 ? kDoubleStep : kFloatStep;
  return -(uniform(shape, dtype) + Literal(step / 2)).clamp_max(1 - step).log();
}

Tensor rand(const Dims& shape) {
  return lazy::observed("rand", {}, [&] { return lazy::uniform(shape, kFloat32); });
}

Tensor randn(const Dims& shape) {
  return lazy::observed("randn", {}, [&] { return lazy::normal(shape, kFloat32); });
}

Tensor randint(int64_t low, int64_t high, const Dims& shape) {
  return lazy::observed("randint", {}, [&] {
    if (low >= high) fail("randint: the range [{}, {}) is empty", low, high);
    const uint64_t range = static_cast<uint64_t>(high) - static_cast<uint64_t>(low);
    return record::map("randint", Op::Modulo, kInt64,
                       {Draw("randint", shape).bits(), Scalar(range)}) +
           low;
  });
}

}  // namespace tarry
