#pragma once

#include <numbers>

#include "lazy/ops/formula.h"

// The mathematics of activations, for the C++ ops and for PyTorch's. Throughout, `x` is an
// activation's input, `y` is its output, and `g` is the gradient of the output.

namespace tarry::lazy {

inline constexpr auto kSigmoidGradient = [](const auto& g, const auto& y) {
  return g * (Literal(1) - y) * y;
};

inline constexpr auto kTanhGradient = [](const auto& g, const auto& y) {
  return g * (Literal(1) - y * y);
};

/// For relu and threshold, which are flat up to `bound`.
inline Tensor threshold_gradient(const Tensor& g, const Tensor& x, const Operand& bound) {
  return select(compare("relu", graph::Op::Le, x, bound), Literal(0), g);
}

/// Leaky relu is this of `x` itself, and its gradient is this of `g`.
inline Tensor scaled_unless_positive(const Tensor& value, const Tensor& x, double slope) {
  return select(compare("leaky_relu", graph::Op::Lt, Literal(0), x), value, value * slope);
}

inline Tensor softmax_gradient(const Tensor& g, const Tensor& y, int64_t dim) {
  return y * (g - (g * y).sum(dim, /*keepdim=*/true));
}

inline Tensor log_softmax_gradient(const Tensor& g, const Tensor& y, int64_t dim) {
  return g - y.exp() * g.sum(dim, /*keepdim=*/true);
}

struct ExactGelu {
  static constexpr auto kNormalCdf = [](const auto& x) {
    return ((x * Literal(1 / std::numbers::sqrt2)).erf() + Literal(1)) * Literal(0.5);
  };
  static constexpr auto kValue = [](const auto& x) { return x * kNormalCdf(x); };
  static constexpr auto kGradient = [](const auto& g, const auto& x) {
    const auto density =
        (x * x * Literal(-0.5)).exp() * Literal(std::numbers::inv_sqrtpi / std::numbers::sqrt2);
    return g * (kNormalCdf(x) + x * density);
  };
};

struct TanhGelu {
  static constexpr double kScale = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  static constexpr double kCubic = 0.044715;

  static constexpr auto kTanh = [](const auto& x) {
    return (x * (x * x * Literal(kScale * kCubic) + Literal(kScale))).tanh();
  };
  static constexpr auto kValue = [](const auto& x) {
    return x * ((kTanh(x) + Literal(1)) * Literal(0.5));
  };
  static constexpr auto kGradient = [](const auto& g, const auto& x) {
    const auto t = kTanh(x);
    const auto slope = x * x * Literal(3 * kScale * kCubic) + Literal(kScale);
    return g * (t + Literal(1) + x * (Literal(1) - t * t) * slope) * Literal(0.5);
  };
};

}  // namespace tarry::lazy
