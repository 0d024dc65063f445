#include "lazy/ops/fitting.h"
#include "lazy/ops/whole_numbers.h"
#include "python/lowerings/lowering.h"

namespace tarry::python {
namespace {

using graph::Op;
using lazy::Rounding;
using MaybeValue = std::optional<Value>;

template <Tensor (Tensor::*op)() const>
Tensor method(const Tensor& x) {
  return (x.*op)();
}

/// Both operands as tensors of their promoted dtype.
std::pair<Tensor, Tensor> promoted(const Value& a, const Value& b) {
  const Dtype dtype = lazy::promoted_dtype("promote", {a, b});
  const auto convert = [&](const Value& x) {
    return x.tensor.defined() ? x.tensor.to(dtype) : lazy::converted(x.number, dtype);
  };
  return {convert(a), convert(b)};
}

template <Tensor (*op)(const Tensor&, const Tensor&)>
Tensor on_promoted(const Value& a, const Value& b) {
  return std::apply(op, promoted(a, b));
}

template <Op op, bool swapped>
Tensor compare(const Value& a, const Value& b) {
  return lazy::compare("compare", op, swapped ? b : a, swapped ? a : b);
}

template <Op op>
Tensor bitwise(const Value& a, const Value& b) {
  return lazy::bitwise("bitwise", op, a, b);
}

template <Tensor (*op)(std::string_view, const lazy::Operand&, const lazy::Operand&)>
Tensor with_alpha(const Value& a, const Value& b, std::optional<Scalar> alpha) {
  const Dtype dtype = lazy::promoted_dtype("add", {a, b});
  require(!alpha || alpha->dtype() != kFloat32 || graph::is_float(dtype));
  if (is_default(alpha)) return op("add", a, b);
  return op("add", a, scaled(b.tensor.defined() ? Value{b.tensor.to(dtype)} : b, alpha)).to(dtype);
}

Tensor divide(const Value& a, const Value& b, std::string_view rounding) {
  if (rounding.empty()) return lazy::div("div", a, b);
  require(rounding == "floor" || rounding == "trunc");
  return lazy::quotient(a, b, rounding == "floor" ? Rounding::Down : Rounding::TowardZero);
}

Tensor power(const Value& base, const Value& exponent) {
  if (!exponent.tensor.defined()) return base.tensor.pow(exponent.number);
  auto [x, n] = promoted(base, exponent);
  if (graph::is_float(x.dtype())) return x.pow(n);
  const Tensor is_fraction = (n < 0) & (x.abs() != 1);
  // Exponentiation by squaring. It takes every bit of the exponent but the sign, so that a power
  // which overflows wraps round as it does in PyTorch.
  const int bits = 8 * graph::info(x.dtype()).bytes - (x.dtype() == kUInt8 ? 0 : 1);
  Tensor result = ones({}, x.dtype());
  for (int bit = 0; bit < bits; ++bit, x = x * x)
    result = where((n & (int64_t{1} << bit)) != 0, result * x, result);
  return lazy::select(is_fraction, Literal(0), result);
}

Tensor clamp(const Tensor& x, const MaybeValue& least, const MaybeValue& most) {
  require(least || most);
  Tensor y = x;
  // Tensor's own clamps saturate an integer bound that is outside the dtype's range, where a
  // conversion would wrap it.
  const auto is_whole_number = [](const Value& bound) {
    return !bound.tensor.defined() && bound.number.dtype() == kInt64;
  };
  if (least)
    y = is_whole_number(*least) ? y.clamp_min(least->number) : on_promoted<maximum>({y}, *least);
  if (most)
    y = is_whole_number(*most) ? y.clamp_max(most->number) : on_promoted<minimum>({y}, *most);
  return y;
}

Tensor interpolate_by_tensor(const Tensor& start, const Tensor& end, const Tensor& weight) {
  return lazy::in_full_precision("lerp", {start}, [&](const Tensor& from) {
    const Tensor share = weight.to(from.dtype());
    const Tensor gap = end - from;
    return where(lazy::compare("lerp", Op::Lt, share.abs(), Literal(0.5)), from + share * gap,
                 end - gap * (Literal(1) - share));
  });
}

Tensor interpolate(const Tensor& start, const Tensor& end, const Value& weight) {
  require(graph::is_float(start.dtype()) && start.dtype() == end.dtype());
  return weight.tensor.defined() ? interpolate_by_tensor(start, end, weight.tensor)
                                 : lerp(start, end, weight.number);
}

template <Tensor (*op)(std::string_view, const lazy::Operand&, const lazy::Operand&)>
Tensor add_combined(const Tensor& x, const Tensor& a, const Tensor& b, const Value& factor) {
  const Dtype dtype = lazy::promoted_dtype("addc", {x, a, b});
  require(dtype != kBool && (op == lazy::mul || graph::is_float(dtype)));
  const bool truncates = !graph::is_float(dtype) && !factor.tensor.defined();
  const Tensor term = lazy::mul("addc", lazy::widened(a.to(dtype)),
                                truncates ? Value{.number = factor.number.to<int64_t>()} : factor);
  return (x + op("addc", term, b)).to(dtype);
}

Tensor sign_bit(const Tensor& x) {
  if (!graph::is_float(x.dtype())) return x < 0;
  return lazy::record::map("signbit", graph::Op::CopySign, x.dtype(), {Literal(1), x}) < 0;
}

/// PyTorch lets a tensor's value overflow here, and a number too in a lone element of 16 bits.
Tensor filled(const Tensor& x, const Value& value) {
  if (value.tensor.defined()) {
    require(value.tensor.dim() == 0);
    return value.tensor.to(x.dtype()).expand(x.sizes());
  }
  if (lazy::fits(value.number, x.dtype())) return full(x.sizes(), value.number, x.dtype());
  require(x.numel() == 1 && graph::is_half(x.dtype()));
  return lazy::converted(value.number, x.dtype()).expand(x.sizes());
}

Tensor masked_fill(const Tensor& x, const Tensor& mask, const Value& value) {
  if (!value.tensor.defined() || value.is_from_host) {
    require(lazy::fits(value.number, x.dtype()));
    return where(mask, full(x.sizes(), value.number, x.dtype()), x);
  }
  return where(mask, filled(x, {lazy::checked_to_fit("masked_fill", value.tensor, x.dtype())}), x);
}

}  // namespace

Lowerings elementwise_lowerings() {
  return {
      {"abs", method<&Tensor::abs>},
      {"acos", method<&Tensor::acos>},
      {"acosh", method<&Tensor::acosh>},
      {"asin", method<&Tensor::asin>},
      {"asinh", method<&Tensor::asinh>},
      {"atan", method<&Tensor::atan>},
      {"atanh", method<&Tensor::atanh>},
      {"ceil", method<&Tensor::ceil>},
      {"cos", method<&Tensor::cos>},
      {"cosh", method<&Tensor::cosh>},
      {"erf", method<&Tensor::erf>},
      {"erfc", method<&Tensor::erfc>},
      {"exp", method<&Tensor::exp>},
      {"expm1", method<&Tensor::expm1>},
      {"floor", method<&Tensor::floor>},
      {"isinf", method<&Tensor::isinf>},
      {"isnan", method<&Tensor::isnan>},
      {"log", method<&Tensor::log>},
      {"log10", method<&Tensor::log10>},
      {"log1p", method<&Tensor::log1p>},
      {"log2", method<&Tensor::log2>},
      {"logical_not", method<&Tensor::logical_not>},
      {"reciprocal", method<&Tensor::reciprocal>},
      {"round", method<&Tensor::round>},
      {"rsqrt", method<&Tensor::rsqrt>},
      {"sigmoid", method<&Tensor::sigmoid>},
      {"sin", method<&Tensor::sin>},
      {"sinh", method<&Tensor::sinh>},
      {"sqrt", method<&Tensor::sqrt>},
      {"tan", method<&Tensor::tan>},
      {"tanh", method<&Tensor::tanh>},
      {"trunc", method<&Tensor::trunc>},
      {"eq.Tensor eq.Scalar", compare<Op::Eq, false>},
      {"ne.Tensor ne.Scalar", compare<Op::Ne, false>},
      {"lt.Tensor lt.Scalar", compare<Op::Lt, false>},
      {"le.Tensor le.Scalar", compare<Op::Le, false>},
      {"gt.Tensor gt.Scalar", compare<Op::Lt, true>},
      {"ge.Tensor ge.Scalar", compare<Op::Le, true>},

      {"sign sgn", method<&Tensor::sign>},
      {"neg", [](const Tensor& x) { return -x; }},
      {"exp2", method<&Tensor::exp2>},
      {"frac",
       [](const Tensor& x) {
         require(graph::is_float(x.dtype()));
         return x - x.trunc();
       }},
      {"signbit", sign_bit},
      {"bitwise_not", [](const Tensor& x) { return ~x; }},
      {"add.Tensor add.Scalar", with_alpha<lazy::add>},
      {"sub.Tensor sub.Scalar", with_alpha<lazy::sub>},
      {"rsub.Tensor rsub.Scalar", [](const Value& a, const Value& b,
                                     Scalar alpha) { return with_alpha<lazy::sub>(b, a, alpha); }},
      {"mul.Tensor mul.Scalar",
       [](const Value& a, const Value& b) { return lazy::mul("mul", a, b); }},
      {"div.Tensor div.Scalar div.Tensor_mode div.Scalar_mode", divide},
      {"floor_divide floor_divide.Scalar",
       [](const Value& a, const Value& b) { return divide(a, b, "floor"); }},
      {"remainder.Tensor remainder.Scalar remainder.Scalar_Tensor",
       [](const Value& a, const Value& b) { return lazy::remainder(a, b, Rounding::Down); }},
      {"fmod.Tensor fmod.Scalar",
       [](const Value& a, const Value& b) { return lazy::remainder(a, b, Rounding::TowardZero); }},
      {"pow.Tensor_Tensor pow.Tensor_Scalar pow.Scalar", power},
      {"atan2", on_promoted<atan2>},
      {"copysign.Tensor", on_promoted<copysign>},
      {"maximum", on_promoted<maximum>},
      {"clamp_min clamp_min.Tensor",
       [](const Tensor& x, const Value& least) { return clamp(x, least, {}); }},
      {"minimum", on_promoted<minimum>},
      {"clamp_max clamp_max.Tensor",
       [](const Tensor& x, const Value& most) { return clamp(x, {}, most); }},
      {"clamp clamp.Tensor", clamp},
      {"lerp.Scalar lerp.Tensor", interpolate},
      {"addcmul", add_combined<lazy::mul>},
      {"addcdiv", add_combined<lazy::div>},
      {"logical_and", logical_and},
      {"logical_or", logical_or},
      {"logical_xor", logical_xor},
      {"bitwise_and.Tensor bitwise_and.Scalar bitwise_and.Scalar_Tensor", bitwise<Op::And>},
      {"bitwise_or.Tensor bitwise_or.Scalar bitwise_or.Scalar_Tensor", bitwise<Op::Or>},
      {"bitwise_xor.Tensor bitwise_xor.Scalar bitwise_xor.Scalar_Tensor", bitwise<Op::Xor>},
      {"bitwise_left_shift.Tensor bitwise_left_shift.Tensor_Scalar __lshift__.Tensor "
       "__lshift__.Scalar",
       on_promoted<bitwise_left_shift>},
      {"bitwise_right_shift.Tensor bitwise_right_shift.Tensor_Scalar __rshift__.Tensor "
       "__rshift__.Scalar",
       on_promoted<bitwise_right_shift>},
      {"where.self",
       [](const Tensor& condition, const Tensor& a, const Tensor& b) {
         require(condition.dtype() == kBool);
         return where(condition, a, b);
       }},
      {"masked_fill.Scalar masked_fill.Tensor", masked_fill},
      {"fill_.Scalar fill_.Tensor", filled},
      {"zero_", zeros_like},
  };
}

}  // namespace tarry::python
