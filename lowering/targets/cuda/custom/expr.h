#pragma once

#include "lowering/codegen/lane_builder.h"

namespace tarry::lowering::cuda {

/// A value of the kernel being emitted, with C++'s operators. The other operand is a value of the
/// same type or, for an integer, a constant. Comparisons are signed, and the operators that divide
/// or shift right take no negative numbers.
class Expr {
  using Op = graph::Op;

 public:
  Expr() = default;
  Expr(LaneBuilder& builder, mlir::Value value) : b_(&builder), value_(value) {}

  operator mlir::Value() const { return value_; }
  mlir::Type type() const { return value_.getType(); }

  /// Positions in shared memory have 32 bits, and those in a tensor 64.
  Expr narrow() const { return like(b_->resize(value_, b_->getI32Type())); }
  Expr wide() const { return like(b_->resize(value_, b_->getI64Type())); }

  Expr like(mlir::Value value) const { return {*b_, value}; }
  Expr like(int64_t constant) const { return like(b_->integer(type(), constant)); }

  Expr operator+(auto other) const { return apply(Op::Add, other); }
  Expr operator-(auto other) const { return apply(Op::Sub, other); }
  Expr operator*(auto other) const { return apply(Op::Mul, other); }
  Expr operator/(auto other) const { return create<mlir::arith::DivUIOp>(other); }
  Expr operator%(auto other) const { return create<mlir::arith::RemUIOp>(other); }
  Expr operator<<(auto other) const { return create<mlir::arith::ShLIOp>(other); }
  Expr operator>>(auto other) const { return create<mlir::arith::ShRUIOp>(other); }
  Expr operator&(auto other) const { return apply(Op::And, other); }
  Expr operator|(auto other) const { return apply(Op::Or, other); }
  Expr operator~() const { return apply(Op::Xor, -1); }
  Expr min(auto other) const { return apply(Op::Minimum, other); }
  Expr max(auto other) const { return apply(Op::Maximum, other); }
  Expr ceil_div(auto other) const { return (*this + other - 1) / other; }
  Expr map(Op unary) const { return like(b_->apply(unary, value_)); }

  Expr operator==(auto other) const { return compare(Op::Eq, other); }
  Expr operator!=(auto other) const { return compare(Op::Ne, other); }
  Expr operator<(auto other) const { return compare(Op::Lt, other); }
  Expr operator<=(auto other) const { return compare(Op::Le, other); }
  Expr operator>(auto other) const { return like(other) < *this; }
  Expr operator>=(auto other) const { return like(other) <= *this; }

  /// Of a condition. Both choices are evaluated.
  Expr select(Expr then, auto otherwise) const {
    return like(mlir::arith::SelectOp::create(*b_, value_, then, then.like(otherwise)).getResult());
  }

 private:
  Expr apply(Op op, auto other) const { return like(b_->apply(op, {value_, like(other)})); }
  Expr compare(Op op, auto other) const {
    return like(b_->apply(op, b_->getI1Type(), {value_, like(other)}));
  }
  template <typename ArithOp>
  Expr create(auto other) const {
    return like(b_->createOrFold<ArithOp>(value_, mlir::Value(like(other))));
  }

  LaneBuilder* b_ = nullptr;
  mlir::Value value_;
};

}  // namespace tarry::lowering::cuda
