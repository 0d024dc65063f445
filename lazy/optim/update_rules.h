#pragma once

#include <array>
#include <cmath>

#include "lazy/ops/formula.h"
#include "lazy/ops/precision.h"

// The mathematics of SGD and Adam, for the C++ optimizers and for PyTorch's. A `Value` is a tensor,
// or a term of a formula. These only compute, and their callers write the results back.

namespace tarry::lazy {

/// The gradient with that of an L2 penalty added.
template <typename Value>
Value with_weight_decay(const Value& gradient, const Value& weight, double decay) {
  return decay == 0 ? gradient : gradient + widened(weight) * decay;
}

template <typename Value>
Value next_velocity(const Value& velocity, const Value& gradient, double momentum) {
  return widened(velocity) * momentum + gradient;
}

/// The running averages of the gradient and of its square.
template <typename Value>
std::array<Value, 2> next_moments(const Value& mean, const Value& square, const Value& gradient,
                                  const std::array<double, 2>& betas) {
  const Value g = widened(gradient);
  return {mean + (g - mean) * (1 - betas[0]), widened(square) * betas[1] + g * g * (1 - betas[1])};
}

/// The numbers in Adam's update that change from step to step. They are doubles where the step
/// count is on the host, and tensors where it is on the device.
template <typename Number>
struct AdamCorrections {
  /// The learning rate, corrected for the bias of the mean.
  Number rate;
  /// The correction for the bias of the root of the square.
  Number root_scale;
};

/// From each beta to the power of the step count.
template <typename Number>
AdamCorrections<Number> adam_corrections(const Number& lr, const Number& beta1_power,
                                         const Number& beta2_power) {
  if constexpr (std::same_as<Number, Tensor>) {
    return {lr / (Literal(1) - beta1_power), Literal(1) / (Literal(1) - beta2_power).sqrt()};
  } else {
    return {lr / (1 - beta1_power), 1 / std::sqrt(1 - beta2_power)};
  }
}

/// What Adam subtracts from a weight.
template <typename Value, typename Number>
Value adam_change(const Value& mean, const Value& square, const Number& rate,
                  const Number& root_scale, double eps) {
  const Value spread = widened(square).sqrt() * root_scale + eps;
  return widened(mean) * rate / spread;
}

/// The weight after AdamW's decay, which does not go through the moments.
template <typename Value, typename Number>
Value with_decoupled_decay(const Value& weight, const Number& lr, double decay) {
  return widened(weight) * (1 - lr * decay);
}

}  // namespace tarry::lazy
