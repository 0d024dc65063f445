#include <limits>

#include "graph/fail.h"
#include "lazy/ops/formula.h"
#include "lazy/optim/adam_update.h"
#include "lazy/optim/update_rules.h"
#include "lazy/recording/storage_state.h"
#include "tarry/optim.h"

namespace tarry::optim {
namespace {

using lazy::AdamUpdate;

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

template <typename Options>
std::vector<AdamUpdate> adam_updates(std::string_view caller, const std::deque<Options>& groups,
                                     AdamUpdate::Decay decay) {
  std::vector<AdamUpdate> updates;
  updates.reserve(groups.size());
  for (const Options& options : groups) {
    check(caller, options);
    updates.emplace_back(AdamOptions{options.lr, options.betas, options.eps, options.weight_decay},
                         decay);
  }
  return updates;
}

std::vector<const char*> adam_roles() { return {".exp_avg", ".exp_avg_sq"}; }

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
    const auto descend = [&](const auto& weight, const auto& g, const auto&... velocity) {
      auto direction = lazy::with_weight_decay(g, weight, options.weight_decay);
      ((direction = velocity.copy_(lazy::next_velocity(velocity, direction, options.momentum))),
       ...);
      weight.sub_(direction * options.lr);
    };
    if (options.momentum == 0) {
      lazy::evaluate("SGD", descend, parameter, gradient);
    } else {
      lazy::evaluate("SGD", descend, parameter, gradient, state(i, 0));
    }
  });
}

void Optimizer::step_adam(std::vector<AdamUpdate> updates) {
  for_each_gradient([&](size_t i, const Tensor& parameter, const Tensor& gradient) {
    const Tensor& mean = state(i, 0);
    // The step number is the count of writes to the moment, so that a cut which fails and rolls the
    // moment back rolls the number back too.
    const auto number = static_cast<double>(lazy::write_count(mean) + 1);
    updates[group_of(i)].record(parameter, gradient, mean, state(i, 1), number);
  });
}

Adam::Adam(const std::vector<Tensor>& parameters, const AdamOptions& options)
    : Optimizer(parameters, adam_roles()), options_{options} {
  check("Adam", options);
}

void Adam::add_param_group(const std::vector<Tensor>& parameters, const AdamOptions& options) {
  check("Adam", options);
  add_group(parameters);
  options_.push_back(options);
}

void Adam::step() { step_adam(adam_updates("Adam", options_, AdamUpdate::Decay::OfGradient)); }

AdamW::AdamW(const std::vector<Tensor>& parameters, const AdamWOptions& options)
    : Optimizer(parameters, adam_roles()), options_{options} {
  check("AdamW", options);
}

void AdamW::add_param_group(const std::vector<Tensor>& parameters, const AdamWOptions& options) {
  check("AdamW", options);
  add_group(parameters);
  options_.push_back(options);
}

void AdamW::step() { step_adam(adam_updates("AdamW", options_, AdamUpdate::Decay::OfWeights)); }

}  // namespace tarry::optim
