#pragma once

#include <numbers>

#include "lazy/formula.h"

// The formulas that C++ ops and PyTorch's lowerings share: of a gradient `g`, and of an
// activation's input `x` or its output `y`.

namespace tarry::lazy {

inline constexpr auto kSigmoidGradient = [](const auto& g, const auto& y) {
  return g * (Literal(1) - y) * y;
};

inline constexpr auto kTanhGradient = [](const auto& g, const auto& y) {
  return g * (Literal(1) - y * y);
};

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
    return x * (kTanh(x) + Literal(1)) * Literal(0.5);
  };
  static constexpr auto kGradient = [](const auto& g, const auto& x) {
    const auto t = kTanh(x);
    const auto slope = x * x * Literal(3 * kScale * kCubic) + Literal(kScale);
    return g * (t + Literal(1) + x * (Literal(1) - t * t) * slope) * Literal(0.5);
  };
};

}  // namespace tarry::lazy
