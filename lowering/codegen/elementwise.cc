#include "lowering/codegen/elementwise.h"

#include <array>
#include <cmath>

#include <mlir/Dialect/Math/IR/Math.h>

#include "executable/microkernels.h"
#include "lowering/codegen/control_flow.h"
#include "mlir_dialect/types.h"

namespace tarry::lowering {
namespace {

namespace arith = mlir::arith;
namespace math = mlir::math;
using graph::Category;
using graph::Op;
using mlir::Value;
using FloatTest = arith::CmpFPredicate;
using IntegerTest = arith::CmpIPredicate;

Category category_of(mlir::Type type) { return graph::info(ir::type_of(type).dtype).category; }

/// Builds whichever op suits the operands' category.
template <typename ForFloat, typename ForInteger, typename ForBool = ForInteger, typename... Values>
Value by_category(LaneBuilder& b, Value first, Values... rest) {
  const mlir::Type element = mlir::getElementTypeOrSelf(first);
  if (element.isInteger(1)) return b.createOrFold<ForBool>(first, rest...);
  if (element.isInteger()) return b.createOrFold<ForInteger>(first, rest...);
  return ForFloat::create(b, first, rest...);
}

Value compare(LaneBuilder& b, Value x, Value y, FloatTest on_floats, IntegerTest on_integers,
              IntegerTest on_bools) {
  const mlir::Type element = mlir::getElementTypeOrSelf(x);
  if (!element.isInteger()) return arith::CmpFOp::create(b, on_floats, x, y);
  return arith::CmpIOp::create(b, element.isInteger(1) ? on_bools : on_integers, x, y);
}

/// Rounds toward zero and saturates; NaN gives zero. A bare fptosi is undefined on all three.
Value float_to_integer(LaneBuilder& b, Value x, mlir::Type type) {
  const unsigned width = mlir::getElementTypeOrSelf(type).getIntOrFloatBitWidth();
  const double limit = std::ldexp(1.0, static_cast<int>(width) - 1);
  Value result = arith::FPToSIOp::create(b, type, x);
  const auto when = [&](FloatTest test, double bound, int64_t instead) {
    const Value holds = arith::CmpFOp::create(b, test, x, b.real(x.getType(), bound));
    result = arith::SelectOp::create(b, holds, b.integer(type, instead), result);
  };
  when(FloatTest::OGE, limit, llvm::maxIntN(width));
  when(FloatTest::OLE, -limit, llvm::minIntN(width));
  when(FloatTest::UNO, 0, 0);
  return result;
}

/// A narrower integer takes the low bits of an int64, as it would of any other.
Value float_to_narrow_integer(LaneBuilder& b, Value x, mlir::Type element) {
  const int lanes = LaneBuilder::lanes_of(x);
  const auto through_int64 = [&]() -> Carried {
    return {
        b.resize(float_to_integer(b, x, LaneBuilder::with_lanes(b.getI64Type(), lanes)), element)};
  };
  if (b.cpu == nullptr || lanes == 0) return through_int64().front();
  // A vector converts to int32 at twice the rate, and before AVX-512 to nothing wider.
  const Value is_beyond =
      arith::CmpFOp::create(b, FloatTest::UGE, b.apply(Op::Abs, {x}), b.real(x.getType(), 0x1p31));
  const Value word = arith::FPToSIOp::create(b, LaneBuilder::with_lanes(b.getI32Type(), lanes), x);
  return emit_if(b, b.fold_lanes(Op::Or, is_beyond), {b.resize(word, element)}, through_int64)
      .front();
}

Value convert(LaneBuilder& b, Value x, mlir::Type type) {
  const Category from = category_of(x.getType());
  const Category to = category_of(type);
  if (to == Category::Bool)
    return emit_elementwise(b, Op::Ne, type, {x, b.integer(x.getType(), 0)});
  if (from == Category::Float && to == Category::Integer) {
    const mlir::Type element = mlir::getElementTypeOrSelf(type);
    return element.isInteger(64) ? float_to_integer(b, x, type)
                                 : float_to_narrow_integer(b, x, element);
  }
  if (from == Category::Bool) {
    const Value one = to == Category::Float ? b.real(type, 1) : b.integer(type, 1);
    return arith::SelectOp::create(b, x, one, b.integer(type, 0));
  }
  if (from != to) return arith::SIToFPOp::create(b, type, x);
  return b.resize(x, mlir::getElementTypeOrSelf(type));
}

/// Philox 4x32-10 (Salmon, Moraes, Dror and Shaw, 2011) on the block (position, counter).
Value philox(LaneBuilder& b, Value position, Value seed, Value counter) {
  const mlir::Type wide = position.getType();
  // A CPU multiplies in lanes of 64 bits, and so keeps each word in one, with any bits above it.
  const mlir::Type word =
      b.cpu != nullptr ? wide
                       : LaneBuilder::with_lanes(b.getI32Type(), LaneBuilder::lanes_of(position));
  const Value shift = b.integer(wide, 32);
  const auto low = [&](Value x) { return b.resize(x, mlir::getElementTypeOrSelf(word)); };
  const auto high = [&](Value x) { return low(arith::ShRUIOp::create(b, x, shift)); };
  const auto extend = [&](Value x) -> Value {
    if (word == wide) return arith::AndIOp::create(b, x, b.integer(wide, UINT32_MAX));
    return arith::ExtUIOp::create(b, wide, x);
  };
  const auto mix = [&](Value x, Value y, Value z) -> Value {
    return arith::XOrIOp::create(b, arith::XOrIOp::create(b, x, y), z);
  };
  const auto advance = [&](Value key, uint32_t step) -> Value {
    return arith::AddIOp::create(b, key, b.integer(word, static_cast<int32_t>(step)));
  };

  std::array block = {low(position), high(position), low(counter), high(counter)};
  std::array key = {low(seed), high(seed)};
  for (int round = 0; round < 10; ++round) {
    const Value first = arith::MulIOp::create(b, extend(block[0]), b.integer(wide, 0xD2511F53));
    const Value second = arith::MulIOp::create(b, extend(block[2]), b.integer(wide, 0xCD9E8D57));
    block = {mix(high(second), block[1], key[0]), low(second), mix(high(first), block[3], key[1]),
             low(first)};
    key = {advance(key[0], 0x9E3779B9), advance(key[1], 0xBB67AE85)};
  }
  return arith::OrIOp::create(b, extend(block[0]),
                              arith::ShLIOp::create(b, extend(block[1]), shift));
}

Value modulo(LaneBuilder& b, Value x, Value y) {
  // Lanes past the end of a loop hold zeros too, and a division by one of them would trap.
  const Value by_zero = arith::CmpIOp::create(b, IntegerTest::eq, y, b.integer(y.getType(), 0));
  const Value divisor = arith::SelectOp::create(b, by_zero, b.integer(y.getType(), 1), y);
  return arith::SelectOp::create(b, by_zero, x, arith::RemUIOp::create(b, x, divisor));
}

Value quotient(LaneBuilder& b, Value x, Value y) {
  // The processor traps on a zero, and on the least integer over -1. For both the product is right.
  const Value traps = arith::CmpIOp::create(b, IntegerTest::ule,
                                            arith::AddIOp::create(b, y, b.integer(y.getType(), 1)),
                                            b.integer(y.getType(), 1));
  const Value divisor = arith::SelectOp::create(b, traps, b.integer(y.getType(), 1), y);
  const Value product = arith::MulIOp::create(b, x, y);
  return arith::SelectOp::create(b, traps, product, arith::DivSIOp::create(b, x, divisor));
}

template <typename ShiftOp>
Value shift(LaneBuilder& b, Value x, Value count) {
  const unsigned width = mlir::getElementTypeOrSelf(x).getIntOrFloatBitWidth();
  return ShiftOp::create(b, x, arith::AndIOp::create(b, count, b.integer(x.getType(), width - 1)));
}

}  // namespace

Value emit_elementwise(LaneBuilder& b, Op op, mlir::Type type, llvm::ArrayRef<Value> in) {
  switch (op) {
    case Op::Identity:
      return in[0];
    case Op::Convert:
      return convert(b, in[0], type);
    case Op::Neg:
      if (category_of(type) == Category::Float) return arith::NegFOp::create(b, in[0]);
      return arith::SubIOp::create(b, b.integer(type, 0), in[0]);
    case Op::Abs:
      return by_category<math::AbsFOp, math::AbsIOp>(b, in[0]);
    case Op::Exp:
      return math::ExpOp::create(b, in[0]);
    case Op::Exp2:
      return math::Exp2Op::create(b, in[0]);
    case Op::Log:
      return math::LogOp::create(b, in[0]);
    case Op::Sqrt:
      return math::SqrtOp::create(b, in[0]);
    case Op::Tanh:
      return math::TanhOp::create(b, in[0]);
    case Op::Erf:
      return math::ErfOp::create(b, in[0]);
    case Op::Sin:
      return math::SinOp::create(b, in[0]);
    case Op::Cos:
      return math::CosOp::create(b, in[0]);
    case Op::Tan:
      return math::TanOp::create(b, in[0]);
    case Op::Asin:
      return math::AsinOp::create(b, in[0]);
    case Op::Acos:
      return math::AcosOp::create(b, in[0]);
    case Op::Sinh:
      return math::SinhOp::create(b, in[0]);
    case Op::Cosh:
      return math::CoshOp::create(b, in[0]);
    case Op::Asinh:
      return math::AsinhOp::create(b, in[0]);
    case Op::Acosh:
      return math::AcoshOp::create(b, in[0]);
    case Op::Atanh:
      return math::AtanhOp::create(b, in[0]);
    case Op::Erfc:
      return math::ErfcOp::create(b, in[0]);
    case Op::Log1p:
      return math::Log1pOp::create(b, in[0]);
    case Op::Log2:
      return math::Log2Op::create(b, in[0]);
    case Op::Log10:
      return math::Log10Op::create(b, in[0]);
    case Op::Expm1:
      return math::ExpM1Op::create(b, in[0]);
    case Op::Floor:
      return math::FloorOp::create(b, in[0]);
    case Op::Round:
      return math::RoundEvenOp::create(b, in[0]);
    case Op::Add:
      return by_category<arith::AddFOp, arith::AddIOp>(b, in[0], in[1]);
    case Op::Sub:
      return by_category<arith::SubFOp, arith::SubIOp>(b, in[0], in[1]);
    case Op::Mul:
      return by_category<arith::MulFOp, arith::MulIOp>(b, in[0], in[1]);
    case Op::Div:
      return arith::DivFOp::create(b, in[0], in[1]);
    case Op::Pow:
      return math::PowFOp::create(b, in[0], in[1]);
    case Op::CopySign:
      return math::CopySignOp::create(b, in[0], in[1]);
    case Op::Atan2:
      return math::Atan2Op::create(b, in[0], in[1]);
    case Op::Quotient:
      return quotient(b, in[0], in[1]);
    case Op::Fmod:
      return arith::RemFOp::create(b, in[0], in[1]);
    case Op::And:
      return arith::AndIOp::create(b, in[0], in[1]);
    case Op::Or:
      return arith::OrIOp::create(b, in[0], in[1]);
    case Op::Xor:
      return arith::XOrIOp::create(b, in[0], in[1]);
    case Op::Maximum:
      return by_category<arith::MaximumFOp, arith::MaxSIOp, arith::OrIOp>(b, in[0], in[1]);
    case Op::Minimum:
      return by_category<arith::MinimumFOp, arith::MinSIOp, arith::AndIOp>(b, in[0], in[1]);
    case Op::Modulo:
      return modulo(b, in[0], in[1]);
    case Op::ShiftRight:
      return shift<arith::ShRUIOp>(b, in[0], in[1]);
    case Op::ShiftLeft:
      return shift<arith::ShLIOp>(b, in[0], in[1]);
    case Op::Philox:
      return philox(b, in[0], in[1], in[2]);
    case Op::Eq:
      return compare(b, in[0], in[1], FloatTest::OEQ, IntegerTest::eq, IntegerTest::eq);
    case Op::Ne:
      return compare(b, in[0], in[1], FloatTest::UNE, IntegerTest::ne, IntegerTest::ne);
    case Op::Lt:
      return compare(b, in[0], in[1], FloatTest::OLT, IntegerTest::slt, IntegerTest::ult);
    case Op::Le:
      return compare(b, in[0], in[1], FloatTest::OLE, IntegerTest::sle, IntegerTest::ule);
    case Op::Where:
      return arith::SelectOp::create(b, in[0], in[1], in[2]);
    default:
      llvm::report_fatal_error("an elementwise primitive has no code");
  }
}

}  // namespace tarry::lowering
