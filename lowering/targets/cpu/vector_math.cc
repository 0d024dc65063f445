#include "lowering/targets/cpu/vector_math.h"

#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <numbers>

#include <mlir/Dialect/Math/IR/Math.h>
#include <mlir/Dialect/Math/Transforms/Passes.h>
#include <mlir/Transforms/WalkPatternRewriteDriver.h>

#include "lowering/codegen/lane_builder.h"
#include "lowering/targets/cpu/vector_calls.h"

namespace tarry::lowering::cpu {
namespace {

namespace arith = mlir::arith;
namespace math = mlir::math;
using graph::Op;
using mlir::Value;

/// MLIR's polynomial takes every subnormal for the smallest normal number, so scale those first.
void scale_subnormals(mlir::math::LogOp log) {
  if (!mlir::getElementTypeOrSelf(log.getType()).isF32()) return;
  constexpr int kShift = std::numeric_limits<float>::digits;
  LaneBuilder b(log.getLoc(), log);
  const mlir::Type type = log.getType();
  const Value x = log.getOperand();
  const Value tiny =
      b.apply(Op::Lt, b.getI1Type(), {x, b.real(type, std::numeric_limits<float>::min())});
  const auto if_tiny = [&](double then, double otherwise) {
    return b.apply(Op::Where, {tiny, b.real(type, then), b.real(type, otherwise)});
  };
  const Value scaled = mlir::math::LogOp::create(b, b.apply(Op::Mul, {x, if_tiny(1 << kShift, 1)}));
  log.replaceAllUsesWith(b.apply(Op::Sub, {scaled, if_tiny(kShift * std::numbers::ln2, 0)}));
  log.erase();
}

/// exp, tanh and erf of float32, all from one polynomial. They are within 1.1, 2.3 and 2.8 units in
/// the last place. The coefficients are minimax fits, from the highest power down.
class Exponentials {
 public:
  explicit Exponentials(mlir::Operation* op)
      : b_(op->getLoc(), op),
        type_(op->getResult(0).getType()),
        bits_(LaneBuilder::with_lanes(b_.getI32Type(), LaneBuilder::lanes_of(op->getResult(0)))) {}

  Value exp(Value x) {
    // Some processors are slow to underflow, and a masked score does at every turn.
    const Value vanishes = b_.apply(Op::Lt, b_.getI1Type(), {x, real(-104)});
    const auto unless_vanishing = [&](Value y) {
      return b_.apply(Op::Where, {vanishes, real(0), y});
    };
    const auto [rest, exponent] = reduce(unless_vanishing(at_most(x, 89)));
    // In two factors, the power reaches the subnormals and infinity.
    const Value half = arith::ShRSIOp::create(b_, exponent, b_.integer(bits_, 1));
    const Value first = power_of_two(half);
    const Value second = power_of_two(b_.apply(Op::Sub, {exponent, half}));
    return unless_vanishing(b_.apply(Op::Mul, {fma(rest, first, first), second}));
  }

  Value tanh(Value x) {
    const Value size = at_most(math::AbsFOp::create(b_, x), 10);
    const Value grown = expm1(b_.apply(Op::Add, {size, size}));
    return math::CopySignOp::create(
        b_, b_.apply(Op::Div, {grown, b_.apply(Op::Add, {grown, real(2)})}), x);
  }

  Value erf(Value x) {
    // Of log(erfc(x)) / x, up to where erf rounds to one.
    constexpr std::array kLogOfTail = {9.2557375e-06,  -0.000117636351, 0.000632818497,
                                       -0.00166699197, 0.000160358177,  0.0191530865,
                                       -0.102777839,   -0.636619389,    -1.12837923};
    const Value size = at_most(math::AbsFOp::create(b_, x), 3.93);
    return math::CopySignOp::create(
        b_, expm1(b_.apply(Op::Mul, {size, polynomial(kLogOfTail, size)})), x);
  }

 private:
  Value real(double value) { return b_.real(type_, value); }
  Value fma(Value a, Value b, Value c) { return math::FmaOp::create(b_, a, b, c); }

  /// A NaN stays.
  Value at_most(Value x, double bound) {
    const Value above = b_.apply(Op::Lt, b_.getI1Type(), {real(bound), x});
    return b_.apply(Op::Where, {above, real(bound), x});
  }

  Value polynomial(llvm::ArrayRef<double> coefficients, Value x) {
    Value sum = real(coefficients.front());
    for (const double coefficient : coefficients.drop_front()) sum = fma(sum, x, real(coefficient));
    return sum;
  }

  Value power_of_two(Value exponent) {
    const Value biased = b_.apply(Op::Add, {exponent, b_.integer(bits_, 127)});
    return arith::BitcastOp::create(b_, type_,
                                    arith::ShLIOp::create(b_, biased, b_.integer(bits_, 23)));
  }

  /// exp(x) is (1 + first) * 2^second.
  std::pair<Value, Value> reduce(Value x) {
    // Adding this rounds to a whole number, which is then the low bits of the sum.
    constexpr float kRounder = 0x1.8p23;
    constexpr double kHigh = std::numbers::ln2_v<float>;
    constexpr std::array kBeyondLinear = {0.00138825236, 0.00836654101, 0.0416672006, 0.166665435,
                                          0.49999997};
    const Value sum = fma(x, real(std::numbers::log2e), real(kRounder));
    const Value whole = b_.apply(Op::Sub, {sum, real(kRounder)});
    const Value r = fma(whole, real(kHigh - std::numbers::ln2), fma(whole, real(-kHigh), x));
    return {fma(polynomial(kBeyondLinear, r), b_.apply(Op::Mul, {r, r}), r),
            b_.apply(Op::Sub, {arith::BitcastOp::create(b_, bits_, sum),
                               b_.integer(bits_, std::bit_cast<int32_t>(kRounder))})};
  }

  /// For an argument whose exponential is a normal number.
  Value expm1(Value x) {
    const auto [rest, exponent] = reduce(x);
    const Value power = power_of_two(exponent);
    return fma(rest, power, b_.apply(Op::Sub, {power, real(1)}));
  }

  LaneBuilder b_;
  mlir::Type type_;
  mlir::Type bits_;
};

template <typename MathOp>
void expand(mlir::ModuleOp module, Value (Exponentials::*function)(Value)) {
  module.walk([&](MathOp op) {
    if (!mlir::getElementTypeOrSelf(op.getType()).isF32()) return;
    op.replaceAllUsesWith((Exponentials(op).*function)(op.getOperand()));
    op.erase();
  });
}

}  // namespace

mlir::LogicalResult expand_math(mlir::ModuleOp module, const microkernels::VectorUnit& unit) {
  expand<math::ExpOp>(module, &Exponentials::exp);
  expand<math::TanhOp>(module, &Exponentials::tanh);
  expand<math::ErfOp>(module, &Exponentials::erf);
  module.walk(scale_subnormals);
  mlir::RewritePatternSet patterns(module.getContext());
  mlir::populateMathPolynomialApproximationPatterns(
      patterns, [](llvm::StringRef name) { return name == "math.log"; });
  mlir::walkAndApplyPatterns(module, std::move(patterns));
  call_vector_library(module, unit);
  return mlir::success();
}

}  // namespace tarry::lowering::cpu
