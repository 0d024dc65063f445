#include <cmath>

#include "lazy/ops/arithmetic.h"
#include "lazy/ops/precision.h"
#include "tarry/creation.h"
#include "tarry/devices.h"
#include "tarry/functions.h"
#include "tarry/nn.h"

namespace tarry::nn {

Tensor utils::clip_grad_norm_(const std::vector<Tensor>& parameters, double max_norm) {
  if (std::isnan(max_norm) || max_norm < 0) {
    fail("clip_grad_norm_: max_norm must not be negative, got {}", max_norm);
  }
  std::vector<Tensor> gradients;
  Tensor squares;
  for (const Tensor& parameter : parameters) {
    if (!parameter.defined()) fail("clip_grad_norm_: a parameter is undefined");
    const Tensor gradient = parameter.grad();
    if (!gradient.defined()) continue;
    gradients.push_back(gradient);
    const Tensor own = lazy::widened(gradient).square().sum();
    squares = squares.defined() ? squares + own : own;
  }
  if (!squares.defined()) return zeros({});
  const DeviceGuard beside_them(squares.device());
  Tensor norm = squares.sqrt();
  const Tensor scale = minimum(max_norm / (norm + lazy::Literal(1e-6)), ones({}));
  for (const Tensor& gradient : gradients) gradient.mul_(scale);
  return norm;
}

}  // namespace tarry::nn
