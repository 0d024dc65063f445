#include "lazy/optim/adam_update.h"

#include <cmath>

#include "lazy/formula.h"
#include "lazy/ops/precision.h"

namespace tarry::lazy {

void AdamUpdate::correct_for(double step) {
  step_ = step;
  rate_ = options_.lr / (1 - std::pow(options_.betas[0], step));
  spread_scale_ = 1 / std::sqrt(1 - std::pow(options_.betas[1], step));
}

void AdamUpdate::record(const Tensor& parameter, const Tensor& gradient, const Tensor& mean,
                        const Tensor& square, double step) {
  if (step_ != step) correct_for(step);
  const auto formula = [this](const auto& weight, const auto& given, const auto& m, const auto& v) {
    const auto [beta1, beta2] = options_.betas;
    const double decay = options_.weight_decay;
    const auto g =
        widened(decay_ == Decay::OfGradient && decay != 0 ? given + weight * decay : given);
    m.add_((g - m) * (1 - beta1));
    v.copy_(widened(v) * beta2 + g * g * (1 - beta2));
    const auto spread = widened(v).sqrt() * spread_scale_ + options_.eps;
    const auto change = widened(m) * rate_ / spread;
    if (decay_ == Decay::OfWeights) {
      weight.copy_(weight * (1 - options_.lr * decay) - change);
    } else {
      weight.sub_(change);
    }
  };
  evaluate("Adam", formula, parameter, gradient, mean, square);
}

}  // namespace tarry::lazy
