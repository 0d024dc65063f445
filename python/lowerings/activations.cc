#include "lazy/ops/activation_formulas.h"
#include "lazy/ops/fitting.h"
#include "python/lowerings/lowering.h"

namespace tarry::python {
namespace {

using lazy::widened;

/// Evaluates `formula(g, other)` in at least float32, and rounds only its result.
template <typename Formula>
Tensor rounded_once(const Tensor& g, const Tensor& other, const Formula& formula) {
  const Tensor result = lazy::evaluate("backward", formula, widened(g), widened(other));
  return result.to(graph::promote(g.dtype(), other.dtype()));
}

/// Six times the hard sigmoid, in at least float32.
Tensor hard_gate(const Tensor& x) {
  require(graph::is_float(x.dtype()));
  return (widened(x) + 3).clamp(0, 6);
}

template <Tensor (*op)(const Tensor&, int64_t)>
Tensor along_axis(const Tensor& x, int64_t dim, bool half_to_float) {
  require(graph::is_float(x.dtype()));
  return op(half_to_float ? widened(x) : x, dim);
}

template <Tensor (*gradient)(const Tensor&, const Tensor&, int64_t)>
Tensor gradient_along_axis(const Tensor& g, const Tensor& y, int64_t dim, Dtype input_dtype) {
  require(graph::is_float(g.dtype()) && g.dtype() == y.dtype() && g.sizes() == y.sizes());
  return gradient(widened(g), widened(y), dim).to(input_dtype);
}

}  // namespace

Lowerings activation_lowerings() {
  return {
      {"relu", [](const Tensor& x) { return x.relu(); }},
      {"threshold",
       [](const Tensor& x, Scalar bound, Scalar value) {
         return where(x <= bound, lazy::converted(value, x.dtype()), x);
       }},
      {"threshold_backward", [](const Tensor& g, const Tensor& x,
                                Scalar bound) { return lazy::threshold_gradient(g, x, bound); }},
      {"hardtanh_backward",
       [](const Tensor& g, const Tensor& x, Scalar least, Scalar most) {
         return lazy::select((x <= least) | (x >= most), Literal(0), g);
       }},
      {"leaky_relu", [](const Tensor& x, double slope) { return leaky_relu(x, slope); }},
      {"leaky_relu_backward",
       [](const Tensor& g, const Tensor& x, double slope, bool is_result) {
         require(!is_result || slope >= 0);
         return lazy::scaled_unless_positive(g, x, slope);
       }},
      {"gelu", [](const Tensor& x, std::string_view approximate) { return gelu(x, approximate); }},
      {"gelu_backward",
       [](const Tensor& g, const Tensor& x, std::string_view approximate) {
         require(graph::is_float(x.dtype()) && (approximate == "none" || approximate == "tanh"));
         return approximate == "none" ? rounded_once(g, x, lazy::ExactGelu::kGradient)
                                      : rounded_once(g, x, lazy::TanhGelu::kGradient);
       }},
      {"hardsigmoid", [](const Tensor& x) { return (hard_gate(x) / 6).to(x.dtype()); }},
      {"hardsigmoid_backward",
       [](const Tensor& g, const Tensor& x) {
         return lazy::select((x > -3) & (x < 3), widened(g) / 6, Literal(0)).to(g.dtype());
       }},
      {"hardswish", [](const Tensor& x) { return (widened(x) * hard_gate(x) / 6).to(x.dtype()); }},
      {"hardswish_backward",
       [](const Tensor& g, const Tensor& x) {
         const Tensor on_slope = (widened(g) * (widened(x) / 3 + 0.5)).to(g.dtype());
         return lazy::select(x <= -3, Literal(0), where(x >= 3, g, on_slope));
       }},
      {"silu", silu},
      {"silu_backward",
       [](const Tensor& g, const Tensor& x) { return gradient_through(silu, x, g); }},
      {"sigmoid_backward",
       [](const Tensor& g, const Tensor& y) { return rounded_once(g, y, lazy::kSigmoidGradient); }},
      {"tanh_backward",
       [](const Tensor& g, const Tensor& y) { return rounded_once(g, y, lazy::kTanhGradient); }},
      {"_softmax", along_axis<softmax>},
      {"_log_softmax", along_axis<log_softmax>},
      {"_softmax_backward_data", gradient_along_axis<lazy::softmax_gradient>},
      {"_log_softmax_backward_data", gradient_along_axis<lazy::log_softmax_gradient>},
  };
}

}  // namespace tarry::python
