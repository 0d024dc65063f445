#include "lazy/ops/activation_formulas.h"
#include "python/lowerings/lowering.h"

namespace tarry::python {
namespace {

using lazy::widened;

/// A gradient's formula of `g` and one more tensor, which rounds once.
template <typename Formula>
Tensor rounded_once(const Tensor& g, const Tensor& other, const Formula& formula) {
  const Tensor result = lazy::evaluate("backward", formula, widened(g), widened(other));
  return result.to(graph::promote(g.dtype(), other.dtype()));
}

template <Tensor (*op)(const Tensor&, int64_t)>
Tensor along_axis(const Tensor& x, int64_t dim, bool half_to_float) {
  return op(half_to_float ? widened(x) : x, dim);
}

}  // namespace

Lowerings activation_lowerings() {
  return {
      {"relu", [](const Tensor& x) { return x.relu(); }},
      {"threshold", [](const Tensor& x, Scalar bound,
                       Scalar value) { return where(x <= bound, full({}, value, x.dtype()), x); }},
      {"threshold_backward", [](const Tensor& g, const Tensor& x,
                                Scalar bound) { return lazy::select(x <= bound, Literal(0), g); }},
      {"hardtanh_backward",
       [](const Tensor& g, const Tensor& x, Scalar least, Scalar most) {
         return lazy::select((x <= least) | (x >= most), Literal(0), g);
       }},
      {"leaky_relu", [](const Tensor& x, double slope) { return leaky_relu(x, slope); }},
      {"leaky_relu_backward",
       [](const Tensor& g, const Tensor& x, double slope, bool is_result) {
         require(!is_result || slope >= 0);
         return where(x > 0, g, g * slope);
       }},
      {"gelu", [](const Tensor& x, std::string_view approximate) { return gelu(x, approximate); }},
      {"gelu_backward",
       [](const Tensor& g, const Tensor& x, std::string_view approximate) {
         require(graph::is_float(x.dtype()) && (approximate == "none" || approximate == "tanh"));
         return approximate == "none" ? rounded_once(g, x, lazy::ExactGelu::kGradient)
                                      : rounded_once(g, x, lazy::TanhGelu::kGradient);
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
      {"_softmax_backward_data",
       [](const Tensor& gradient, const Tensor& output, int64_t dim, Dtype dtype) {
         const Tensor y = widened(output);
         return (y * (gradient - (gradient * y).sum(dim, /*keepdim=*/true))).to(dtype);
       }},
      {"_log_softmax_backward_data",
       [](const Tensor& gradient, const Tensor& output, int64_t dim, Dtype dtype) {
         const Tensor g = widened(gradient);
         return (g - widened(output).exp() * g.sum(dim, /*keepdim=*/true)).to(dtype);
       }},
  };
}

}  // namespace tarry::python
