// Powers, and the angle of a point.

#include <cmath>

#include "lazy/autograd/node.h"
#include "lazy/ops/arithmetic.h"
#include "lazy/ops/precision.h"
#include "tarry/creation.h"
#include "tarry/functions.h"

namespace tarry {
namespace {

using graph::Op;
using lazy::Literal;
using lazy::Saved;
namespace record = lazy::record;

Tensor integer_power(Tensor base, uint64_t exponent) {
  Tensor result =
      record::fill("pow", lazy::impl(base).session(), Literal(1), lazy::impl(base).type());
  for (; exponent > 0; exponent /= 2) {
    if (exponent % 2 == 1) result = result * base;
    if (exponent > 1) base = base * base;
  }
  return result;
}

/// Small and half exponents are literals, since they need no pow at all.
Tensor real_power(const Tensor& x, double exponent) {
  const double magnitude = std::abs(exponent);
  Tensor power;
  if (magnitude == 0.5) {
    power = x.sqrt();
  } else if (magnitude <= 3 && magnitude == std::floor(magnitude)) {
    power = integer_power(x, static_cast<uint64_t>(magnitude));
  } else {
    return record::map("pow", Op::Pow, x.dtype(), {x, Scalar(exponent)});
  }
  return exponent < 0 ? Literal(1) / power : power;
}

/// A primitive of two reals, whose rule is `derivative(gradient, a, b, the input's number)`.
template <typename Derivative>
Tensor of_two_reals(Op op, const Tensor& a, const Tensor& b, Derivative derivative) {
  const std::string_view name = graph::info(op).name;
  return lazy::observed(name, {a, b}, [&] {
    const Dtype dtype = lazy::floating(lazy::promoted_dtype(name, {a, b}));
    Tensor result = record::map(name, op, dtype, {a, b});
    if (!lazy::tracks(a) && !lazy::tracks(b)) return result;
    lazy::attach(result, {a, b},
                 [=, saved = std::array{Saved(a), Saved(b)}](const Tensor& g, size_t input) {
                   const auto operand = [&](size_t i) {
                     return lazy::widened(lazy::as_input(i, saved[i].get(name)).to(dtype));
                   };
                   return derivative(g, operand(0), operand(1), input);
                 });
    return result;
  });
}

Tensor is_zero(const Tensor& x) { return compare("eq", Op::Eq, x, Literal(0)); }

}  // namespace

Tensor Tensor::pow(Scalar exponent) const {
  const Dtype dtype = lazy::promoted_dtype("pow", {*this, exponent});
  return lazy::in_full_precision("pow", {lazy::cast_up(to(dtype))}, [&](const Tensor& input) {
    const Tensor x = lazy::untracked(input, "pow");
    if (!graph::is_float(dtype)) {
      if (exponent.to<int64_t>() < 0)
        fail("pow: integers have no negative powers, got {}", exponent.to<int64_t>());
      return integer_power(x, exponent.to<uint64_t>());
    }
    const auto power = exponent.to<double>();
    Tensor result = real_power(x, power);
    if (!lazy::tracks(input)) return result;
    lazy::attach(result, {input}, [power, base = Saved(x)](const Tensor& g, size_t) {
      return power == 0 ? zeros_like(g)
                        : g * lazy::as_input(0, base.get("pow")).pow(power - 1) * power;
    });
    return result;
  });
}

Tensor Tensor::pow(const Tensor& exponent) const {
  graph::check_domain("pow", Op::Pow, lazy::promoted_dtype("pow", {*this, exponent}));
  return of_two_reals(
      Op::Pow, lazy::cast_up(*this), lazy::cast_up(exponent),
      [](const Tensor& g, const Tensor& x, const Tensor& y, size_t input) {
        // At these zeros the formulas would be 0 * inf, and PyTorch takes zero.
        if (input == 0)
          return g * y * lazy::select(is_zero(y) & is_zero(x), Literal(1), x).pow(y - Literal(1));
        const Tensor base =
            lazy::select(is_zero(x) & compare("le", Op::Le, Literal(0), y), Literal(1), x);
        return g * base.pow(y) * base.log();
      });
}

Tensor copysign(const Tensor& x, const Tensor& y) {
  return of_two_reals(
      Op::CopySign, x, y,
      [](const Tensor& g, const Tensor& magnitude, const Tensor& sign, size_t input) {
        if (input == 1) return zeros_like(g);
        return g * magnitude.sign() * copysign(zeros_like(sign) + Literal(1), sign.detach());
      });
}

Tensor atan2(const Tensor& y, const Tensor& x) {
  return of_two_reals(Op::Atan2, y, x,
                      [](const Tensor& g, const Tensor& up, const Tensor& across, size_t input) {
                        const Tensor squared = up * up + across * across;
                        return g * (input == 0 ? across : -up) /
                               lazy::select(is_zero(squared), Literal(1), squared);
                      });
}

}  // namespace tarry
