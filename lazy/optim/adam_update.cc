#include "lazy/optim/adam_update.h"

#include <cmath>

namespace tarry::lazy {

void AdamUpdate::record(const Tensor& parameter, const Tensor& gradient, const Tensor& mean,
                        const Tensor& square, double step) {
  if (step_ != step) {
    step_ = step;
    corrections_ = adam_corrections(options_.lr, std::pow(options_.betas[0], step),
                                    std::pow(options_.betas[1], step));
  }
  const auto formula = [this](const auto& weight, const auto& g, const auto& m, const auto& v) {
    const double decay = options_.weight_decay;
    const bool decouples = decay_ == Decay::OfWeights;
    const auto [next_m, next_v] =
        next_moments(m, v, with_weight_decay(g, weight, decouples ? 0 : decay), options_.betas);
    m.copy_(next_m);
    v.copy_(next_v);
    const auto change = adam_change(m, v, corrections_.rate, corrections_.root_scale, options_.eps);
    weight.copy_((decouples ? with_decoupled_decay(weight, options_.lr, decay) : weight) - change);
  };
  evaluate("Adam", formula, parameter, gradient, mean, square);
}

}  // namespace tarry::lazy
