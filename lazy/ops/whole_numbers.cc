// Division to a whole quotient, and ops on bits.

#include "lazy/ops/whole_numbers.h"

#include "lazy/autograd/node.h"
#include "lazy/ops/arithmetic.h"
#include "lazy/ops/precision.h"
#include "lazy/recording/data_checks.h"
#include "tarry/creation.h"
#include "tarry/functions.h"
#include "tarry/operators.h"

namespace tarry {
namespace lazy {
namespace {

using graph::Op;

/// A division, in the dtype that it is computed in and with no history.
class Division {
 public:
  Division(const Caller& caller, const Operand& a, const Operand& b)
      : caller_(caller.name), dtype_(promoted_dtype(caller_, {a, b})) {
    graph::check_domain(caller_, Op::Sub, dtype_);
    Session& session = impl(a.tensor != nullptr ? *a.tensor : *b.tensor).session();
    const auto prepared = [&](const Operand& x) {
      return record::fill(caller_, session, x,
                          {.dtype = graph::widened(dtype_),
                           .sizes = x.tensor != nullptr ? x.tensor->sizes() : Dims()});
    };
    a_ = prepared(a);
    b_ = prepared(b);
    if (graph::is_float(dtype_) || a_.numel() == 0) return;
    b_ = checked(caller, b_, compare(caller_, Op::Ne, b_, Literal(0)),
                 "ZeroDivisionError: an integer is divided by zero");
  }

  Tensor quotient(Rounding rounding) const {
    if (!graph::is_float(dtype_))
      return apply(Op::Quotient) - overshoots(left_over(), rounding).to(dtype_);
    const Tensor plain = a_ / b_;
    if (rounding == Rounding::TowardZero) return plain.trunc().to(dtype_);
    // Flooring a rounded quotient would be one too many just under a multiple, as in 1 / 0.1.
    const Tensor divisor = select(is_zero(b_), Literal(1), b_);
    const Tensor rest = record::map(caller_, Op::Fmod, a_.dtype(), {a_, divisor});
    const Tensor whole =
        ((a_ - rest) / divisor - overshoots(rest, rounding).to(rest.dtype())).round();
    return where(is_zero(b_), plain, where(is_zero(whole), plain.sign() * Literal(0), whole))
        .to(dtype_);
  }

  Tensor remainder(Rounding rounding) const {
    const Tensor rest = left_over();
    return where(overshoots(rest, rounding), rest + b_, rest).to(dtype_);
  }

 private:
  Tensor apply(Op op) const { return record::map(caller_, op, a_.dtype(), {a_, b_}); }
  Tensor is_zero(const Tensor& x) const { return compare(caller_, Op::Eq, x, Literal(0)); }
  Tensor is_negative(const Tensor& x) const { return compare(caller_, Op::Lt, x, Literal(0)); }
  Tensor left_over() const {
    return graph::is_float(dtype_) ? apply(Op::Fmod) : a_ - apply(Op::Quotient) * b_;
  }

  /// Where rounding toward zero gave one more than `rounding` does.
  Tensor overshoots(const Tensor& rest, Rounding rounding) const {
    return bitwise(caller_, Op::And,
                   ~is_zero(rest) & ~is_zero(b_) & (is_negative(rest) != is_negative(b_)),
                   Literal(rounding == Rounding::Down));
  }

  std::string_view caller_;
  Dtype dtype_;
  Tensor a_;
  Tensor b_;
};

/// In 64 bits, where no count within the dtype's width is out of the primitive's range.
template <typename Shift>
Tensor shifted(std::string_view caller, const Tensor& x, const Tensor& count, Shift shift) {
  return observed(caller, {x, count}, [&] {
    const Dtype dtype = promoted_dtype(caller, {x, count});
    graph::check_domain(caller, Op::ShiftLeft, dtype);
    const Tensor places = count.to(dtype).to(kInt64);
    const Tensor in_range =
        compare(caller, Op::Le, Literal(0), places) & compare(caller, Op::Lt, places, Literal(64));
    const Tensor result = shift(x.to(dtype).to(kInt64), places, in_range);
    return result.to(dtype);
  });
}

}  // namespace

Tensor quotient(const Operand& a, const Operand& b, Rounding rounding, std::source_location where) {
  const std::string_view name = rounding == Rounding::Down ? "floor_divide" : "trunc_divide";
  return observed(name, {a, b}, [&] {
    Tensor result = Division({name, where}, a, b).quotient(rounding);
    if (tracks(a) || tracks(b))
      attach(result, {a, b}, [](const Tensor& g, size_t) { return zeros_like(g); });
    return result;
  });
}

Tensor remainder(const Operand& a, const Operand& b, Rounding rounding,
                 std::source_location where) {
  const std::string_view name = rounding == Rounding::Down ? "remainder" : "fmod";
  return observed(name, {a, b}, [&] {
    const Division division({name, where}, a, b);
    Tensor result = division.remainder(rounding);
    // The usual way to hash an id into a table gives indices that need no check.
    if (result.dtype() == kInt64 && rounding == Rounding::Down && b.tensor == nullptr &&
        b.value.to<int64_t>() > 0)
      return with_bounds(result, {0, b.value.to<int64_t>() - 1});
    if (!tracks(a) && !tracks(b)) return result;
    attach(result, {a, b},
           [name, times = tracks(b) ? Saved(division.quotient(rounding)) : Saved()](
               const Tensor& g, size_t input) { return input == 0 ? g : -g * times.get(name); });
    return result;
  });
}

Tensor bitwise(std::string_view caller, Op op, const Operand& a, const Operand& b) {
  return observed(caller, {a, b}, [&] {
    const Dtype dtype = promoted_dtype(caller, {a, b});
    if (dtype != kBool) return record::map(caller, op, dtype, {a, b});
    if (op == Op::Xor) return record::map(caller, Op::Ne, dtype, {a, b});
    return record::map(caller, op == Op::And ? Op::Minimum : Op::Maximum, dtype, {a, b});
  });
}

}  // namespace lazy

using graph::Op;
using lazy::Literal;
using lazy::Rounding;

Tensor floor_divide(const Tensor& a, const Tensor& b, std::source_location where) {
  return lazy::quotient(a, b, Rounding::Down, where);
}
Tensor floor_divide(const Tensor& a, Scalar b) { return lazy::quotient(a, b, Rounding::Down); }
Tensor fmod(const Tensor& a, const Tensor& b, std::source_location where) {
  return lazy::remainder(a, b, Rounding::TowardZero, where);
}

Tensor operator~(const Tensor& x) {
  const bool is_bool = lazy::impl(x, "bitwise_not").dtype() == kBool;
  return lazy::bitwise("bitwise_not", Op::Xor, x, is_bool ? Literal(true) : Literal(-1));
}

Tensor bitwise_left_shift(const Tensor& x, const Tensor& count) {
  constexpr std::string_view kName = "bitwise_left_shift";
  return lazy::shifted(
      kName, x, count, [&](const Tensor& bits, const Tensor& places, const Tensor& in_range) {
        return lazy::select(
            in_range, lazy::record::map(kName, Op::ShiftLeft, kInt64, {bits, places}), Literal(0));
      });
}

// The primitive brings in zeros, so a negative number is shifted as its complement.
Tensor bitwise_right_shift(const Tensor& x, const Tensor& count) {
  constexpr std::string_view kName = "bitwise_right_shift";
  return lazy::shifted(
      kName, x, count, [&](const Tensor& bits, const Tensor& places, const Tensor& in_range) {
        const Tensor sign = -lazy::compare(kName, Op::Lt, bits, Literal(0)).to(kInt64);
        return where(in_range,
                     lazy::record::map(kName, Op::ShiftRight, kInt64, {bits ^ sign, places}) ^ sign,
                     sign);
      });
}

}  // namespace tarry
