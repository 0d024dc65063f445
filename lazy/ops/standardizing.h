#pragma once

#include <array>
#include <string_view>
#include <utility>

#include "lazy/formula.h"

// What layer, group and batch norm have in common.

namespace tarry::lazy {

struct Standardized {
  Tensor values;
  /// Of the input, with the axes kept.
  Tensor mean;
  Tensor variance;
  /// The reciprocal of the deviation.
  Tensor scale;
};

/// Zero mean and unit variance over `axes`.
inline Standardized standardize(std::string_view caller, const Tensor& input, const Dims& axes,
                                double eps) {
  const auto formula = [&](const auto& x) {
    const auto mean = mean_over(x, axes);
    const auto centered = x - mean;
    const auto variance = mean_over(centered * centered, axes);
    const auto scale = Literal(1) / (variance + eps).sqrt();
    return std::array{centered * scale, mean, variance, scale};
  };
  auto [values, mean, variance, scale] = evaluate(caller, formula, input);
  return {std::move(values), std::move(mean), std::move(variance), std::move(scale)};
}

/// The gradient of its input, from that of its `values`.
inline Tensor standardizing_gradient(std::string_view caller, const Tensor& gradient,
                                     const Tensor& values, const Tensor& scale, const Dims& axes) {
  const auto formula = [&](const auto& g, const auto& y, const auto& factor) {
    return (g - mean_over(g, axes) - y * mean_over(g * y, axes)) * factor;
  };
  return evaluate(caller, formula, gradient, values, scale);
}

}  // namespace tarry::lazy
