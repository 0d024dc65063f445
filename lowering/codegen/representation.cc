#include "lowering/codegen/representation.h"

#include <mlir/Dialect/Math/IR/Math.h>
#include <mlir/Dialect/Vector/IR/VectorOps.h>
#include <mlir/IR/Matchers.h>

#include "executable/microkernels.h"
#include "mlir_dialect/types.h"

namespace tarry::lowering {
namespace {

namespace arith = mlir::arith;
using graph::Op;
using mlir::Value;

constexpr uint32_t kMagnitude = 0x7FFFFFFF;
constexpr uint32_t kInfinity = 0x7F800000;

/// Whether the low half of a float32, or of its bits, is sure to be zeros. It is where a bfloat16
/// has only been chosen, or given another sign, as by a ReLU and its gradient.
bool is_bfloat16(Value value, int depth = 6) {
  const auto has_no_low_half = [](const llvm::APInt& bits) { return bits.countr_zero() >= 16; };
  llvm::APFloat real(0.F);
  llvm::APInt bits;
  if (mlir::matchPattern(value, mlir::m_ConstantFloat(&real)))
    return has_no_low_half(real.bitcastToAPInt());
  mlir::Operation* const op = value.getDefiningOp();
  if (op == nullptr || depth == 0) return false;
  if (mlir::isa<arith::ShLIOp, arith::AndIOp>(op)) {
    return mlir::matchPattern(op->getOperand(1), mlir::m_ConstantInt(&bits)) &&
           (mlir::isa<arith::ShLIOp>(op) ? bits == 16 : has_no_low_half(bits));
  }
  return mlir::isa<arith::BitcastOp, arith::MaximumFOp, arith::MinimumFOp, arith::NegFOp,
                   arith::SelectOp, mlir::math::AbsFOp, mlir::vector::BroadcastOp>(op) &&
         llvm::all_of(op->getOperands().drop_front(mlir::isa<arith::SelectOp>(op) ? 1 : 0),
                      [&](Value operand) { return is_bfloat16(operand, depth - 1); });
}

/// Arithmetic on the bits of float32s.
class Bits {
 public:
  Bits(LaneBuilder& builder, Value like) : b_(builder), lanes_(LaneBuilder::lanes_of(like)) {}

  /// Each gives a float32 from 16 bits, or the reverse. The 16 bits are the low ones of an int32.
  Value from_bfloat16(Value half) { return as_float(apply<arith::ShLIOp>(half, 16)); }

  Value to_half(Value real, mlir::Type half) {
    if (b_.half_instructions == nullptr)
      return half.isBF16() ? to_bfloat16(real) : to_float16(real);
    return arith::OrIOp::create(b_, b_.half_instructions->narrow(b_, real, half), sign_of(real));
  }

  Value from_float16(Value half) {
    const Value magnitude = b_.half_instructions != nullptr
                                ? as_bits(b_.half_instructions->widen_float16(b_, half))
                                : magnitude_of_float16(half);
    return as_float(arith::OrIOp::create(
        b_, magnitude, apply<arith::ShLIOp>(apply<arith::AndIOp>(half, 0x8000), 16)));
  }

  /// The nearest bfloat16 is the high half of this.
  Value nudged_for_bfloat16(Value real) {
    const Value bits = as_bits(real);
    const Value is_nan = arith::CmpFOp::create(b_, arith::CmpFPredicate::UNO, real, real);
    return choose(is_nan, apply<arith::OrIOp>(bits, 0x400000), nudged(bits, 16));
  }
  Value rounded_to_bfloat16(Value real) {
    if (is_bfloat16(real)) return real;
    return as_float(apply<arith::AndIOp>(nudged_for_bfloat16(real), 0xFFFF0000));
  }

 private:
  Value to_bfloat16(Value real) {
    return apply<arith::ShRUIOp>(is_bfloat16(real) ? as_bits(real) : nudged_for_bfloat16(real), 16);
  }

  Value magnitude_of_float16(Value half) {
    // In float32's places the exponent is 112 too small. A product mends that, for subnormals too.
    const Value moved = apply<arith::ShLIOp>(apply<arith::AndIOp>(half, 0x7FFF), 13);
    const Value finite =
        as_bits(b_.apply(Op::Mul, {as_float(moved), b_.real(b_.getF32Type(), 0x1p112)}));
    return choose(above(moved, 0x0F7FFFFF), apply<arith::OrIOp>(moved, kInfinity), finite);
  }

  Value to_float16(Value real) {
    const Value bits = as_bits(real);
    const Value magnitude = apply<arith::AndIOp>(bits, kMagnitude);
    // Beside one half, float32's last place is float16's smallest subnormal, so a sum rounds it.
    const Value subnormal = apply<arith::SubIOp>(
        as_bits(b_.apply(Op::Add, {as_float(magnitude), b_.real(b_.getF32Type(), 0.5)})),
        0x3F000000);
    const Value normal = rounded_off(apply<arith::SubIOp>(magnitude, 112 << 23), 13);
    Value half = choose(above(magnitude, 0x387FFFFF), normal, subnormal);
    half = choose(above(magnitude, 0x477FFFFF), constant(0x7C00), half);
    half = choose(above(magnitude, kInfinity), constant(0x7E00), half);
    return arith::OrIOp::create(b_, half, sign_of(real));
  }

  /// In the place of a 16-bit float's.
  Value sign_of(Value real) {
    return apply<arith::AndIOp>(apply<arith::ShRUIOp>(as_bits(real), 16), 0x8000);
  }

  mlir::Type integers() { return LaneBuilder::with_lanes(b_.getI32Type(), lanes_); }
  Value constant(uint32_t value) { return b_.integer(integers(), static_cast<int32_t>(value)); }
  Value as_bits(Value real) { return arith::BitcastOp::create(b_, integers(), real); }
  Value as_float(Value bits) {
    return arith::BitcastOp::create(b_, LaneBuilder::with_lanes(b_.getF32Type(), lanes_), bits);
  }
  template <typename ArithOp>
  Value apply(Value bits, uint32_t operand) {
    return ArithOp::create(b_, bits, constant(operand));
  }
  Value above(Value bits, uint32_t bound) {
    return arith::CmpIOp::create(b_, arith::CmpIPredicate::ugt, bits, constant(bound));
  }
  Value choose(Value condition, Value then, Value otherwise) {
    return arith::SelectOp::create(b_, condition, then, otherwise);
  }

  /// To drop the last `count` bits of this is to round them off. Ties go to even.
  Value nudged(Value bits, uint32_t count) {
    const Value is_odd = apply<arith::AndIOp>(apply<arith::ShRUIOp>(bits, count), 1);
    return arith::AddIOp::create(b_, apply<arith::AddIOp>(bits, (1U << (count - 1)) - 1), is_odd);
  }
  Value rounded_off(Value bits, uint32_t count) {
    return apply<arith::ShRUIOp>(nudged(bits, count), count);
  }

  LaneBuilder& b_;
  int lanes_;
};

mlir::Type shaped_like(mlir::Type element, Value value) {
  return LaneBuilder::with_lanes(element, LaneBuilder::lanes_of(value));
}

/// A CPU's instruction for bfloat16 flushes subnormals, so only that for float16 is used.
bool is_converted_natively(const LaneBuilder& b, mlir::Type element) {
  return element.isF16() && b.cpu != nullptr && b.cpu->converts_float16;
}

}  // namespace

mlir::Type stored_type(mlir::Type element) {
  const int bytes = ir::element_bytes(element);
  return bytes < 4 ? mlir::IntegerType::get(element.getContext(), 8 * bytes) : element;
}

mlir::Type held_type(mlir::Type element) {
  if (element.isInteger(1) || element.getIntOrFloatBitWidth() >= 32) return element;
  return ir::element_type(element.getContext(), element.isInteger() ? kInt32 : kFloat32);
}

Value from_stored(LaneBuilder& b, Value stored, mlir::Type element) {
  if (is_converted_natively(b, element))
    return b.resize(arith::BitcastOp::create(b, shaped_like(element, stored), stored),
                    b.getF32Type());
  if (element.isInteger(1))
    return b.apply(Op::Ne, element, {stored, b.integer(stored.getType(), 0)});
  if (held_type(element) == element) return stored;
  if (element.isSignlessInteger()) return b.resize(stored, b.getI32Type());
  const Value bits = arith::ExtUIOp::create(b, shaped_like(b.getI32Type(), stored), stored);
  if (element.isInteger()) return bits;
  return element.isBF16() ? Bits(b, bits).from_bfloat16(bits) : Bits(b, bits).from_float16(bits);
}

Value to_stored(LaneBuilder& b, Value held, mlir::Type element) {
  if (is_converted_natively(b, element))
    return arith::BitcastOp::create(b, shaped_like(b.getI16Type(), held), b.resize(held, element));
  if (element.isInteger(1))
    return arith::ExtUIOp::create(b, shaped_like(b.getI8Type(), held), held);
  if (element.isBF16() || element.isF16()) held = Bits(b, held).to_half(held, element);
  return b.resize(held, stored_type(element));
}

Value narrowed(LaneBuilder& b, Value held, mlir::Type element) {
  if (element.isBF16() && b.half_instructions == nullptr)
    return Bits(b, held).rounded_to_bfloat16(held);
  return held_type(element) == element ? held
                                       : from_stored(b, to_stored(b, held, element), element);
}

}  // namespace tarry::lowering
