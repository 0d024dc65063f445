#include "lowering/targets/cpu/vector_math.h"

#include <array>
#include <cmath>
#include <limits>
#include <numbers>

#include <mlir/Dialect/Math/IR/Math.h>
#include <mlir/Dialect/Math/Transforms/Passes.h>
#include <mlir/Transforms/WalkPatternRewriteDriver.h>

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

/// exp, tanh, erf and erfc of float32, within 1.1, 2.3, 2.8 and 4.3 units in the last place, and
/// erf of float64, within 1.1. The coefficients are minimax fits, from the highest power down.
class Exponentials {
 public:
  Exponentials(LaneBuilder& builder, Value like)
      : b_(builder),
        type_(like.getType()),
        bits_(LaneBuilder::with_lanes(b_.getI32Type(), LaneBuilder::lanes_of(like))) {}

  Value exp(Value x) {
    // Some processors are slow to underflow, and a masked score does at every turn.
    const Value vanishes = b_.apply(Op::Lt, b_.getI1Type(), {x, real(-104)});
    const auto unless_vanishing = [&](Value y) {
      return b_.apply(Op::Where, {vanishes, real(0), y});
    };
    // In two factors, the power reaches the subnormals and infinity.
    const auto [rest, exponents] = reduce(unless_vanishing(at_most(x, 89)), 2 * kBias);
    const Value half = b_.apply(Op::ShiftRight, {exponents, b_.integer(bits_, 1)});
    const Value first = power_of_two(half);
    const Value second = power_of_two(b_.apply(Op::Sub, {exponents, half}));
    return unless_vanishing(b_.apply(Op::Mul, {fma(rest, first, first), second}));
  }

  Value exp_of_negative(Value x) {
    // Of 2^x, from minus a half to a half.
    constexpr std::array kPower = {0.00132646994, 0.00967153441, 0.0555073395,
                                   0.240222424,   0.693147004,   1.0};
    // This has the biased exponent of zero.
    const Value least = real(-88);
    x = b_.apply(Op::Where, {b_.apply(Op::Lt, b_.getI1Type(), {x, least}), least, x});
    const Value rounder = real(kRounder + kBias);
    const Value sum = fma(x, real(std::numbers::log2e), rounder);
    const Value rest = fma(x, real(std::numbers::log2e), b_.apply(Op::Sub, {rounder, sum}));
    return b_.apply(Op::Mul, {polynomial(kPower, rest), power_of_two(bits_of(sum))});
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

  Value erfc(Value x) {
    // Of (x + 1) exp(x^2) erfc(x) in x / (x + 2), up to where erfc rounds to zero.
    constexpr std::array kScaledTail = {-0.077268526, 0.197199613, -0.068073459, -0.0816661194,
                                        -0.186879694, 0.108986743, 0.698936999,  -0.770340264,
                                        -0.256756485, 1.0};
    const Value size = at_most(math::AbsFOp::create(b_, x), 10.1);
    const Value place = b_.apply(Op::Div, {size, b_.apply(Op::Add, {size, real(2)})});
    const Value scaled =
        b_.apply(Op::Div, {polynomial(kScaledTail, place), b_.apply(Op::Add, {size, real(1)})});
    // The exponential would magnify what the square loses to rounding.
    const Value power = negated_square(size);
    const Value lost = fma(size, size, power);
    const Value tail =
        b_.apply(Op::Mul, {exp(power), fma(b_.apply(Op::Neg, {lost}), scaled, scaled)});
    return b_.apply(Op::Where, {b_.apply(Op::Lt, b_.getI1Type(), {x, real(0)}),
                                b_.apply(Op::Sub, {real(2), tail}), tail});
  }

  Value erf_of_float64(Value x) {
    // Of erf(x) / x - 1 in x^2, up to one.
    constexpr std::array kNearZero = {
        -7.7793951677409e-10,   1.3710939834617315e-08,  -1.620630406193554e-07,
        1.644713026044007e-06,  -1.4924712191881508e-05, 0.00012055293570951067,
        -0.0008548325929107819, 0.005223977606113991,    -0.0268661706431109,
        0.11283791670944181,    -0.3761263890318352,     0.12837916709551256};
    // Of exp(x^2) erfc(x) in (x - 1) / (x + 3), from one to where erf rounds to one.
    constexpr std::array kScaledTail = {
        0.001315723562206536, 0.001113820472835477,  -0.008815120560343396, -0.002056342379997523,
        0.04261889164194299,  -0.022368884204683866, -0.22394703467387522,  0.7239166909585724,
        -1.223484107751506,   1.377096922818722,     -1.0928480591356142,   0.427583576155807};
    const Value size = at_most(math::AbsFOp::create(b_, x), 6);
    const Value near = fma(polynomial(kNearZero, b_.apply(Op::Mul, {size, size})), size, size);
    const Value place =
        b_.apply(Op::Div, {b_.apply(Op::Sub, {size, real(1)}), b_.apply(Op::Add, {size, real(3)})});
    const Value tail = b_.apply(
        Op::Mul, {math::ExpOp::create(b_, negated_square(size)), polynomial(kScaledTail, place)});
    const Value is_near = b_.apply(Op::Lt, b_.getI1Type(), {size, real(1)});
    return math::CopySignOp::create(
        b_, b_.apply(Op::Where, {is_near, near, b_.apply(Op::Sub, {real(1), tail})}), x);
  }

 private:
  static constexpr int kBias = 127;
  /// Adding this to a float32 rounds it to a whole number, which is then the low bits of the sum.
  static constexpr double kRounder = 0x1.8p23;

  Value real(double value) { return b_.real(type_, value); }
  Value fma(Value a, Value b, Value c) { return math::FmaOp::create(b_, a, b, c); }

  Value negated_square(Value x) { return b_.apply(Op::Mul, {b_.apply(Op::Neg, {x}), x}); }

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

  Value bits_of(Value x) { return arith::BitcastOp::create(b_, bits_, x); }

  /// The biased exponent is in the low nine bits, and the others are ignored.
  Value power_of_two(Value exponent) {
    return arith::BitcastOp::create(b_, type_,
                                    arith::ShLIOp::create(b_, exponent, b_.integer(bits_, 23)));
  }

  /// exp(x) is (1 + first) * 2^n, and the low bits of the second are n + `bias`.
  std::pair<Value, Value> reduce(Value x, int bias) {
    constexpr double kHigh = std::numbers::ln2_v<float>;
    constexpr std::array kBeyondLinear = {0.00138825236, 0.00836654101, 0.0416672006, 0.166665435,
                                          0.49999997};
    const Value sum = fma(x, real(std::numbers::log2e), real(kRounder + bias));
    const Value whole = b_.apply(Op::Sub, {sum, real(kRounder + bias)});
    const Value r = fma(whole, real(kHigh - std::numbers::ln2), fma(whole, real(-kHigh), x));
    return {fma(polynomial(kBeyondLinear, r), b_.apply(Op::Mul, {r, r}), r), bits_of(sum)};
  }

  /// For an argument whose exponential is a normal number.
  Value expm1(Value x) {
    const auto [rest, exponent] = reduce(x, kBias);
    const Value power = power_of_two(exponent);
    return fma(rest, power, b_.apply(Op::Sub, {power, real(1)}));
  }

  LaneBuilder& b_;
  mlir::Type type_;
  mlir::Type bits_;
};

template <typename MathOp>
void expand(mlir::ModuleOp module, unsigned bits, Value (Exponentials::*function)(Value)) {
  module.walk([&](MathOp op) {
    if (mlir::getElementTypeOrSelf(op.getType()).getIntOrFloatBitWidth() != bits) return;
    LaneBuilder b(op.getLoc(), op);
    op.replaceAllUsesWith((Exponentials(b, op).*function)(op.getOperand()));
    op.erase();
  });
}

}  // namespace

Value exp_of_negative(LaneBuilder& b, Value x) { return Exponentials(b, x).exp_of_negative(x); }

mlir::LogicalResult expand_math(mlir::ModuleOp module, const microkernels::VectorUnit& unit) {
  expand<math::ExpOp>(module, 32, &Exponentials::exp);
  expand<math::TanhOp>(module, 32, &Exponentials::tanh);
  expand<math::ErfOp>(module, 32, &Exponentials::erf);
  expand<math::ErfcOp>(module, 32, &Exponentials::erfc);
  expand<math::ErfOp>(module, 64, &Exponentials::erf_of_float64);
  module.walk(scale_subnormals);
  mlir::RewritePatternSet patterns(module.getContext());
  mlir::populateMathPolynomialApproximationPatterns(
      patterns, [](llvm::StringRef name) { return name == "math.log"; });
  mlir::walkAndApplyPatterns(module, std::move(patterns));
  call_vector_library(module, unit);
  return mlir::success();
}

}  // namespace tarry::lowering::cpu
