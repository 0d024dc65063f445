#include <algorithm>
#include <cmath>
#include <numbers>
#include <utility>

#include "graph/fail.h"
#include "tarry/optim.h"

namespace tarry::optim {

LambdaLR::LambdaLR(Optimizer& optimizer, std::function<double(int64_t)> factor, int64_t first_step)
    : optimizer_(optimizer), factor_(std::move(factor)) {
  if (!factor_ || first_step < 0)
    fail("LambdaLR: it needs a function, and a first step of 0 or more");
  go_to(first_step);
}

void LambdaLR::go_to(int64_t step) {
  const double factor = factor_(step);
  if (!std::isfinite(factor) || factor < 0)
    fail("LambdaLR: the factor at step {} is {}", step, factor);
  for (size_t group = 0; group < optimizer_.group_count(); ++group) {
    if (group == base_rates_.size()) base_rates_.push_back(optimizer_.learning_rate(group));
    optimizer_.learning_rate(group) = base_rates_[group] * factor;
  }
  step_ = step;
}

std::function<double(int64_t)> cosine_with_warmup(int64_t warmup_steps, int64_t total_steps) {
  if (warmup_steps < 0 || total_steps <= warmup_steps) {
    fail("cosine_with_warmup: {} steps of warm-up do not fit in {}", warmup_steps, total_steps);
  }
  return [warmup = static_cast<double>(warmup_steps),
          total = static_cast<double>(total_steps)](int64_t number) {
    const auto step = static_cast<double>(number);
    if (step < warmup) return step / warmup;
    return (1 + std::cos(std::numbers::pi * std::min((step - warmup) / (total - warmup), 1.0))) / 2;
  };
}

}  // namespace tarry::optim
