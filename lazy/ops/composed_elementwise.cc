// Elementwise ops whose gradients follow from the ops that they are made of.

#include <algorithm>
#include <cmath>
#include <limits>

#include "lazy/autograd/node.h"
#include "lazy/ops/activation_formulas.h"
#include "lazy/ops/arithmetic.h"
#include "lazy/ops/dropout.h"
#include "lazy/ops/fitting.h"
#include "lazy/ops/precision.h"
#include "tarry/devices.h"
#include "tarry/functions.h"

namespace tarry {
namespace {

using graph::Op;
using lazy::compare;
using lazy::impl;
using lazy::Literal;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// Integers become the default floating-point dtype first.
template <typename Compute>
Tensor on_reals(std::string_view caller, const Tensor& x, Compute compute) {
  return lazy::in_full_precision(caller, {x.to(lazy::floating(impl(x, caller).dtype()))}, compute);
}

/// For activations, and other ops that PyTorch refuses on integers.
template <typename Compute>
Tensor activation(std::string_view caller, const Tensor& x, Compute compute) {
  graph::check_domain(caller, Op::Exp, impl(x, caller).dtype());
  return lazy::in_full_precision(caller, {x}, compute);
}

Tensor truth(std::string_view caller, const Tensor& x) {
  return compare(caller, Op::Ne, x, Literal(0));
}

/// A step function: an integer is left as it is, and the gradient is zero.
template <typename Compute>
Tensor to_whole(std::string_view caller, const Tensor& x, Compute compute) {
  return lazy::observed(caller, {x}, [&] {
    graph::check_domain(caller, Op::Abs, impl(x, caller).dtype());
    if (!graph::is_float(x.dtype())) return x.clone();
    return lazy::with_zero_gradient(
        x, lazy::in_full_precision(caller, {lazy::untracked(x, caller)}, compute));
  });
}

Tensor floored(const Tensor& x) { return lazy::record::map("floor", Op::Floor, x.dtype(), {x}); }

/// Clamps an integer bound to the range of an integer dtype, because converting it would wrap.
Scalar saturated(Scalar bound, Dtype dtype) {
  const graph::DtypeInfo& row = graph::info(dtype);
  if (bound.dtype() != kInt64 || row.category != graph::Category::Integer || dtype == kInt64)
    return bound;
  const int64_t count = int64_t{1} << (8 * row.bytes);
  const int64_t least = dtype == kUInt8 ? 0 : -count / 2;
  return std::clamp(bound.to<int64_t>(), least, least + count - 1);
}

Scalar clamp_bound(Scalar given, const Tensor& x) {
  const Scalar bound = saturated(given, impl(x, "clamp").dtype());
  lazy::check_fits("clamp", bound, graph::widened(lazy::promoted_dtype("clamp", {x, bound})));
  return bound;
}

/// `op` is Maximum or Minimum. An element that equals the bound keeps all of its gradient.
Tensor clamped(Op op, const Tensor& x, Scalar bound) {
  // The host can follow the bounds of an index through this form, and not through a select.
  if (const Dtype dtype = lazy::promoted_dtype("clamp", {x, bound}); !graph::is_float(dtype))
    return lazy::record::map("clamp", op, dtype, {x, bound});
  const Tensor is_beyond =
      op == Op::Maximum ? compare("clamp", Op::Lt, x, bound) : compare("clamp", Op::Lt, bound, x);
  return lazy::select(is_beyond, bound, x);
}

}  // namespace

Tensor Tensor::floor() const { return to_whole("floor", *this, floored); }

Tensor Tensor::ceil() const {
  return to_whole("ceil", *this, [](const Tensor& x) { return -floored(-x); });
}

Tensor Tensor::trunc() const {
  return to_whole("trunc", *this, [](const Tensor& x) {
    return where(compare("trunc", Op::Lt, x, Literal(0)), x.ceil(), floored(x));
  });
}

Tensor Tensor::round() const {
  return to_whole("round", *this, [](const Tensor& x) {
    return lazy::record::map("round", Op::Round, x.dtype(), {x});
  });
}

Tensor Tensor::sign() const {
  return lazy::observed("sign", {*this}, [&] {
    if (impl(*this, "sign").dtype() == kBool) return clone();
    return lazy::with_zero_gradient(*this,
                                    compare("sign", Op::Lt, Literal(0), *this).to(dtype()) -
                                        compare("sign", Op::Lt, *this, Literal(0)).to(dtype()));
  });
}

Tensor Tensor::square() const {
  const Tensor x = impl(*this, "square").dtype() == kBool ? to(kInt64) : *this;
  return lazy::mul("square", x, x);
}
Tensor Tensor::reciprocal() const { return lazy::div("reciprocal", Literal(1), *this); }

Tensor Tensor::rsqrt() const {
  return on_reals("rsqrt", lazy::cast_up(*this),
                  [](const Tensor& x) { return Literal(1) / x.sqrt(); });
}

Tensor Tensor::isnan() const { return compare("isnan", Op::Ne, *this, *this); }

Tensor Tensor::isinf() const {
  return lazy::observed("isinf", {*this}, [&] {
    return compare("isinf", Op::Eq, *this, Literal(kInfinity)) +
           compare("isinf", Op::Eq, *this, Literal(-kInfinity));
  });
}

Tensor Tensor::isfinite() const {
  return lazy::observed("isfinite", {*this}, [&] { return (isnan() + isinf()).logical_not(); });
}
Tensor Tensor::logical_not() const { return compare("logical_not", Op::Eq, *this, Literal(0)); }

Tensor logical_and(const Tensor& a, const Tensor& b) {
  return lazy::observed("logical_and", {a, b}, [&] {
    return lazy::mul("logical_and", truth("logical_and", a), truth("logical_and", b));
  });
}

Tensor logical_or(const Tensor& a, const Tensor& b) {
  return lazy::observed("logical_or", {a, b}, [&] {
    return lazy::add("logical_or", truth("logical_or", a), truth("logical_or", b));
  });
}

Tensor logical_xor(const Tensor& a, const Tensor& b) {
  return lazy::observed("logical_xor", {a, b}, [&] {
    return compare("logical_xor", Op::Ne, truth("logical_xor", a), truth("logical_xor", b));
  });
}

// A NaN fails each comparison, so clamping leaves it as it is.
Tensor Tensor::clamp_min(Scalar min) const {
  return lazy::observed("clamp_min", {*this}, [&] {
    const Scalar bound = clamp_bound(min, *this);
    return clamped(Op::Maximum, *this, bound);
  });
}

Tensor Tensor::clamp_max(Scalar max) const {
  return lazy::observed("clamp_max", {*this}, [&] {
    const Scalar bound = clamp_bound(max, *this);
    return clamped(Op::Minimum, *this, bound);
  });
}

Tensor Tensor::clamp(Scalar min, Scalar max) const {
  return lazy::observed("clamp", {*this}, [&] { return clamp_min(min).clamp_max(max); });
}

Tensor Tensor::masked_fill(const Tensor& mask, Scalar value) const {
  return lazy::observed("masked_fill", {*this, mask}, [&] {
    if (impl(mask, "masked_fill").dtype() != kBool)
      fail("masked_fill: the mask must be bool, got {}", mask.dtype());
    const lazy::TensorImpl& self = impl(*this, "masked_fill");
    lazy::check_fits("masked_fill", value, self.dtype());
    graph::broadcast_sizes("masked_fill", self.layout.sizes, mask.sizes());
    return lazy::select(
        mask, lazy::record::fill("masked_fill", self.session(), value, {.dtype = dtype()}), *this);
  });
}

Tensor lerp(const Tensor& start, const Tensor& end, Scalar weight) {
  return lazy::observed("lerp", {start, end}, [&] {
    graph::check_same_dtype("lerp", impl(start, "lerp").type(), impl(end, "lerp").type());
    return activation("lerp", start, [&](const Tensor& from) {
      // Counting from the nearer end reaches both ends exactly. Which end that is comes as a
      // run-time scalar, so that one graph serves every weight.
      const auto share = weight.to<double>();
      const bool from_end = std::abs(share) >= 0.5;
      const Tensor to = end.to(from.dtype());
      const Tensor gap = to - from;
      const Tensor choice = lazy::record::fill("lerp", impl(from).session(), Scalar(from_end),
                                               {.dtype = kBool, .sizes = gap.sizes()});
      return where(choice, to, from) + gap * (from_end ? share - 1 : share);
    });
  });
}

Tensor silu(const Tensor& input) {
  return activation("silu", input, [](const Tensor& x) { return x * x.sigmoid(); });
}

Tensor leaky_relu(const Tensor& input, double negative_slope) {
  return activation("leaky_relu", input, [&](const Tensor& x) {
    return lazy::scaled_unless_positive(x, x, negative_slope);
  });
}

// In the next three, the branch that is not taken is given a harmless input. Otherwise it could
// overflow, and its gradient would be 0 * inf.

Tensor elu(const Tensor& input, double alpha) {
  return activation("elu", input, [&](const Tensor& x) {
    const Tensor positive = compare("elu", Op::Lt, Literal(0), x);
    return where(positive, x, lazy::select(positive, Literal(0), x).expm1() * alpha);
  });
}

Tensor softplus(const Tensor& input) {
  return activation("softplus", lazy::cast_up(input), [](const Tensor& x) {
    const Tensor large = compare("softplus", Op::Lt, Literal(20), x);
    return where(large, x, lazy::select(large, Literal(0), x).exp().log1p());
  });
}

Tensor log_sigmoid(const Tensor& input) {
  return activation("log_sigmoid", input, [](const Tensor& x) {
    const Tensor negative = compare("log_sigmoid", Op::Lt, x, Literal(0));
    return lazy::select(negative, x, Literal(0)) - where(negative, x, -x).exp().log1p();
  });
}

Tensor dropout(const Tensor& x, double p, bool training) {
  return lazy::observed("dropout", {x}, [&] {
    graph::check_domain("dropout", Op::Exp, impl(x, "dropout").dtype());
    if (std::isnan(p) || p < 0 || p > 1) fail("dropout: p must be in [0, 1], got {}", p);
    if (!training || p == 0) return x;
    const DeviceGuard beside_it(x.device());
    return lazy::drop_out(x, p).output;
  });
}

}  // namespace tarry
