#include <cmath>
#include <limits>

#include "graph/fail.h"
#include "lazy/grad_mode.h"
#include "lazy/operators.h"
#include "lazy/ops/precision.h"
#include "lazy/optim.h"
#include "lazy/storage_state.h"

namespace tarry::optim {
namespace {

using lazy::widened;

void check_option(std::string_view caller, std::string_view name, double value,
                  double limit = std::numeric_limits<double>::infinity()) {
  if (value >= 0 && value < limit) return;
  fail("{}: {} must be in [0, {}), got {}", caller, name, limit, value);
}

template <typename Options>
void check(std::string_view caller, const Options& options) {
  check_option(caller, "lr", options.lr);
  check_option(caller, "weight_decay", options.weight_decay);
  if constexpr (requires { options.momentum; }) {
    check_option(caller, "momentum", options.momentum);
  } else {
    for (const double beta : options.betas) check_option(caller, "each beta", beta, 1);
    check_option(caller, "eps", options.eps);
  }
}

/// Moves the moments on, and returns what is to be taken from the parameter.
template <typename Options>
Tensor adam_change(const Tensor& mean, const Tensor& square, const Tensor& gradient,
                   const Options& options) {
  const auto [beta1, beta2] = options.betas;
  const Tensor g = widened(gradient);
  mean.add_((g - mean) * (1 - beta1));
  square.copy_(widened(square) * beta2 + g * g * (1 - beta2));

  // The moment's own count of writes is the step number: a failed cut takes both back together.
  const auto steps = static_cast<double>(lazy::write_count(mean));
  const Tensor spread =
      widened(square).sqrt() * (1 / std::sqrt(1 - std::pow(beta2, steps))) + options.eps;
  return widened(mean) * (options.lr / (1 - std::pow(beta1, steps))) / spread;
}

Tensor with_decay(const Tensor& gradient, const Tensor& parameter, double weight_decay) {
  return weight_decay == 0 ? gradient : gradient + parameter * weight_decay;
}

}  // namespace

SGD::SGD(const std::vector<Tensor>& parameters, const SGDOptions& options)
    : Optimizer(parameters, {".momentum_buffer"}), options_{options} {
  check("SGD", options);
}

void SGD::add_param_group(const std::vector<Tensor>& parameters, const SGDOptions& options) {
  check("SGD", options);
  add_group(parameters);
  options_.push_back(options);
}

void SGD::step() {
  for (const SGDOptions& options : options_) check("SGD", options);
  for_each_gradient([this](size_t i, const Tensor& parameter, const Tensor& gradient) {
    const SGDOptions& options = options_[group_of(i)];
    Tensor direction = with_decay(gradient, parameter, options.weight_decay);
    if (options.momentum != 0) {
      const Tensor& velocity = state(i, 0);
      direction = velocity.copy_(velocity * options.momentum + direction);
    }
    parameter.sub_(direction * options.lr);
  });
}

Adam::Adam(const std::vector<Tensor>& parameters, const AdamOptions& options)
    : Optimizer(parameters, {".exp_avg", ".exp_avg_sq"}), options_{options} {
  check("Adam", options);
}

void Adam::add_param_group(const std::vector<Tensor>& parameters, const AdamOptions& options) {
  check("Adam", options);
  add_group(parameters);
  options_.push_back(options);
}

void Adam::step() {
  for (const AdamOptions& options : options_) check("Adam", options);
  for_each_gradient([this](size_t i, const Tensor& parameter, const Tensor& gradient) {
    const AdamOptions& options = options_[group_of(i)];
    const Tensor& mean = state(i, 0);
    const Tensor& square = state(i, 1);
    parameter.sub_(
        adam_change(mean, square, with_decay(gradient, parameter, options.weight_decay), options));
  });
}

AdamW::AdamW(const std::vector<Tensor>& parameters, const AdamWOptions& options)
    : Optimizer(parameters, {".exp_avg", ".exp_avg_sq"}), options_{options} {
  check("AdamW", options);
}

void AdamW::add_param_group(const std::vector<Tensor>& parameters, const AdamWOptions& options) {
  check("AdamW", options);
  add_group(parameters);
  options_.push_back(options);
}

void AdamW::step() {
  for (const AdamWOptions& options : options_) check("AdamW", options);
  for_each_gradient([this](size_t i, const Tensor& parameter, const Tensor& gradient) {
    const AdamWOptions& options = options_[group_of(i)];
    const Tensor& mean = state(i, 0);
    const Tensor& square = state(i, 1);
    const Tensor change = adam_change(mean, square, gradient, options);
    parameter.copy_(parameter * (1 - options.lr * options.weight_decay) - change);
  });
}

}  // namespace tarry::optim
