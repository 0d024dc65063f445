#include "lazy/optim/update_rules.h"
#include "python/lowerings/lowering.h"

namespace tarry::python {
namespace {

using lazy::widened;

/// The two arguments by which a GradScaler takes part in a fused step. Either may be undefined.
struct Scaling {
  Tensor scale;
  Tensor found_infinity;

  /// The gradient to descend along. As in PyTorch, it also unscales `gradient` in place.
  Tensor direction(const Tensor& gradient, bool maximize) const {
    if (scale.defined()) commit(gradient, gradient / scale.view({}));
    return maximize ? -widened(gradient) : widened(gradient);
  }

  /// Writes `next`, unless the step is skipped because a gradient was not finite.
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
  const auto moments = [&](const auto& m, const auto& v, const auto& g) {
    return lazy::next_moments(m, v, g, {beta1, beta2});
  };
  const auto descend = [&](const auto& weight, const auto& m, const auto& v, const auto& rate,
                           const auto& root_scale) {
    return weight - lazy::adam_change(m, v, rate, root_scale, eps);
  };
  const Tensor learning_rate =
      lr.tensor.defined() ? lr.tensor.view({}).to(kFloat64) : full({}, lr.number, kFloat64);
  for (size_t i = 0; i < parameters.size(); ++i) {
    Tensor weight = widened(parameters[i]);
    const Tensor g = lazy::with_weight_decay(scaling.direction(gradients[i], maximize), weight,
                                             decouples_decay ? 0 : decay);
    if (decouples_decay && decay != 0) {
      weight =
          lr.tensor.defined()
              ? lazy::with_decoupled_decay(weight, lr.tensor.view({}), decay).to(weight.dtype())
              : lazy::with_decoupled_decay(weight, lr.number.to<double>(), decay);
    }
    const auto [mean, square] =
        lazy::evaluate("adam", moments, widened(means[i]), widened(squares[i]), g);
    scaling.commit(means[i], mean);
    scaling.commit(squares[i], square);
    if (amsgrad) scaling.commit(largest_squares[i], maximum(largest_squares[i], squares[i]));

    const Tensor step = steps[i].dim() == 0 ? steps[i] : steps[i].view({});
    const auto [rate, root_scale] = lazy::adam_corrections(
        learning_rate, full({}, beta1, kFloat64).pow(step), full({}, beta2, kFloat64).pow(step));
    scaling.commit(parameters[i], lazy::evaluate("adam", descend, weight, widened(means[i]),
                                                 widened(amsgrad ? largest_squares[i] : squares[i]),
                                                 rate.to(g.dtype()), root_scale.to(g.dtype())));
  }
}

void sgd(const Tensors& parameters, const Tensors& gradients, const Tensors& velocities,
         double decay, double momentum, const Value& lr, double dampening, bool nesterov,
         bool maximize, bool is_first_step, const Tensor& scale, const Tensor& found_infinity) {
  const Scaling scaling{.scale = scale, .found_infinity = found_infinity};
  require(gradients.size() == parameters.size() &&
          velocities.size() == (momentum == 0 ? 0 : parameters.size()));
  for (size_t i = 0; i < parameters.size(); ++i) {
    Tensor g =
        lazy::with_weight_decay(scaling.direction(gradients[i], maximize), parameters[i], decay);
    if (momentum != 0) {
      const Tensor velocity =
          is_first_step ? g : lazy::next_velocity(velocities[i], g * (1 - dampening), momentum);
      scaling.commit(velocities[i], velocity);
      g = nesterov ? lazy::next_velocity(velocity, g, momentum) : velocity;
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
