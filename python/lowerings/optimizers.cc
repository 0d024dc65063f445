#include "lazy/formula.h"
#include "python/lowerings/lowering.h"

namespace tarry::python {
namespace {

using lazy::widened;

/// What a gradient scaler asks of a fused step.
struct Scaling {
  Tensor scale;
  Tensor found_infinity;

  /// It also leaves the gradient unscaled.
  Tensor direction(const Tensor& gradient, bool maximize) const {
    if (scale.defined()) commit(gradient, gradient / scale.view({}));
    return maximize ? -widened(gradient) : widened(gradient);
  }

  void commit(const Tensor& state, const Tensor& next) const {
    state.copy_(found_infinity.defined() ? where(found_infinity.view({}) != 0, state, next) : next);
  }
};

template <bool decouples_decay>
void adam(const Tensors& parameters, const Tensors& gradients, const Tensors& means,
          const Tensors& squares, const Tensors& largest_squares, const Tensors& steps,
          const Value& lr, double beta1, double beta2, double decay, double eps, bool amsgrad,
          bool maximize, const Tensor& scale, const Tensor& found_infinity) {
  const Scaling scaling{.scale = scale, .found_infinity = found_infinity};
  for (const Tensors* list :
       {&gradients, &means, &squares, amsgrad ? &largest_squares : &squares, &steps})
    require(list->size() == parameters.size());
  const auto next_moments = [&](const auto& g, const auto& m, const auto& v) {
    return std::array{m + (g - m) * (1 - beta1), v * beta2 + g * g * (1 - beta2)};
  };
  const auto next_weight = [&](const auto& weight, const auto& m, const auto& v, const auto& rate,
                               const auto& spread_correction) {
    return weight - m * rate / (v.sqrt() / spread_correction + eps);
  };
  for (size_t i = 0; i < parameters.size(); ++i) {
    Tensor weight = widened(parameters[i]);
    Tensor g = scaling.direction(gradients[i], maximize);
    if (decay != 0 && !decouples_decay) g = g + weight * decay;
    if (decay != 0 && decouples_decay) weight = weight - lazy::mul("adamw", weight * decay, lr);
    const auto [mean, square] =
        lazy::evaluate("adam", next_moments, g, widened(means[i]), widened(squares[i]));
    scaling.commit(means[i], mean);
    scaling.commit(squares[i], square);
    if (amsgrad) scaling.commit(largest_squares[i], maximum(largest_squares[i], squares[i]));

    const Tensor step = steps[i].dim() == 0 ? steps[i] : steps[i].view({});
    const auto correction = [&](double beta) {
      return Literal(1) - full({}, beta, kFloat64).pow(step);
    };
    const Tensor rate = lazy::div("adam", lr, correction(beta1)).to(g.dtype());
    scaling.commit(parameters[i], lazy::evaluate("adam", next_weight, weight, widened(means[i]),
                                                 widened(amsgrad ? largest_squares[i] : squares[i]),
                                                 rate, correction(beta2).sqrt().to(g.dtype())));
  }
}

void sgd(const Tensors& parameters, const Tensors& gradients, const Tensors& velocities,
         double decay, double momentum, const Value& lr, double dampening, bool nesterov,
         bool maximize, bool is_first_step, const Tensor& scale, const Tensor& found_infinity) {
  const Scaling scaling{.scale = scale, .found_infinity = found_infinity};
  require(gradients.size() == parameters.size() &&
          velocities.size() == (momentum == 0 ? 0 : parameters.size()));
  for (size_t i = 0; i < parameters.size(); ++i) {
    Tensor g = scaling.direction(gradients[i], maximize);
    if (decay != 0) g = g + widened(parameters[i]) * decay;
    if (momentum != 0) {
      const Tensor velocity =
          is_first_step ? g : widened(velocities[i]) * momentum + g * (1 - dampening);
      scaling.commit(velocities[i], velocity);
      g = nesterov ? g + velocity * momentum : velocity;
    }
    scaling.commit(parameters[i], parameters[i] - lazy::mul("sgd", g, lr));
  }
}

void unscale(const Tensors& gradients, const Tensor& found_infinity, const Tensor& inverse_scale) {
  for (const Tensor& gradient : gradients) {
    found_infinity.copy_(lazy::select(gradient.isfinite().all(), found_infinity, Literal(1)));
    gradient.copy_(widened(gradient) * inverse_scale.view({}));
  }
}

Tensor update_scale(const Tensor& scale, const Tensor& good_steps, const Tensor& found_infinity,
                    double growth, double backoff, int64_t interval) {
  const Tensor failed = found_infinity.view({}) != 0;
  const Tensor grows = good_steps + 1 == interval;
  const Tensor grown = scale * growth;
  good_steps.copy_(lazy::select(failed | grows, Literal(0), good_steps + 1));
  return where(failed, scale * backoff, where(grows & grown.isfinite(), grown, scale));
}

}  // namespace

Lowerings optimizer_lowerings() {
  return {
      {"_fused_adam_ _fused_adam_.tensor_lr", adam<false>},
      {"_fused_adamw_ _fused_adamw_.tensor_lr", adam<true>},
      {"_fused_sgd_ _fused_sgd_.tensor_lr", sgd},
      {"_amp_foreach_non_finite_check_and_unscale_", unscale},
      {"_amp_update_scale_", update_scale},
  };
}

}  // namespace tarry::python
