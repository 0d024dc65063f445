#include "lazy/ops/standardizing.h"

#include <array>
#include <utility>

#include "lazy/ops/formula.h"
#include "lazy/ops/precision.h"
#include "lazy/recording/axes.h"
#include "lazy/recording/transaction.h"

namespace tarry::lazy {
namespace {

Tensor shaped(const Tensor& x, const Dims& shape) {
  return impl(x).layout.sizes == shape ? x : x.reshape(shape);
}

/// The first of so many parts of a batch give a guess at its means.
constexpr int64_t kGuessedParts = 8;
/// A smaller batch is still in the cache when it is read again.
constexpr int64_t kLeastElementsToGuess = 1 << 19;

/// The means and the variances, from one reading of the batch in place of two. The sums are of the
/// distances from a guess. The mean of an eighth of the elements is within sqrt(7) deviations of
/// that of them all, so the subtraction loses at most three bits, whatever the data.
std::pair<Tensor, Tensor> moments_by_guess(const Tensor& x, const Dims& axes) {
  const int64_t samples = (x.size(0) + kGuessedParts - 1) / kGuessedParts;
  Tensor guess = mean_over(x.detach().narrow(0, 0, samples), axes);
  guess = select(guess.isfinite(), guess, Literal(0));
  const Tensor distance = x - guess;
  const Tensor miss = mean_over(distance, axes);
  return {guess + miss, (mean_over(distance * distance, axes) - miss * miss).relu()};
}

}  // namespace

bool ParameterDtypes::admit(Dtype dtype) {
  if (!first_) first_ = dtype;
  return dtype == first_ && (dtype == input_ || dtype == graph::widened(input_));
}

Norm Norm::layer(const Dims& sizes, size_t rank) {
  Norm norm("layer_norm", sizes);
  const size_t first = sizes.size() - rank;
  for (size_t axis = 0; axis < sizes.size(); ++axis)
    (axis < first ? norm.broadcast_axes_ : norm.statistic_axes_).push_back(axis);
  norm.parameter_shape_ = std::span(sizes.begin() + first, sizes.end());
  return norm;
}

Norm Norm::group(const Dims& sizes, int64_t groups) {
  Norm norm("group_norm", sizes);
  norm.grouped_ = {sizes[0], groups, graph::product(sizes, 1, sizes.size()) / groups};
  norm.statistic_axes_ = 2;
  norm.parameter_shape_ = per_channel(sizes);
  norm.broadcast_axes_ = all_but_channels(sizes);
  return norm;
}

Norm Norm::batch(const Dims& sizes) {
  Norm norm("batch_norm", sizes);
  norm.parameter_shape_ = per_channel(sizes);
  norm.statistic_axes_ = norm.broadcast_axes_ = all_but_channels(sizes);
  norm.has_exact_mean_ = false;
  norm.guesses_mean_ = sizes[0] > 2 && graph::numel(sizes) >= kLeastElementsToGuess;
  return norm;
}

Standardized Norm::standardize(const Tensor& input, double eps) const {
  const Dtype dtype = input.dtype();
  if (guesses_mean_) {
    const auto [mean, variance] = moments_by_guess(input, statistic_axes_);
    const Tensor scale = Literal(1) / (variance + eps).sqrt();
    return {(input - mean) * scale, mean, variance, scale};
  }
  const auto formula = [&](const auto& x) {
    const auto mean =
        mean_over(x.to(has_exact_mean_ ? kFloat64 : dtype), statistic_axes_).to(dtype);
    const auto centered = x - mean;
    const auto variance = mean_over(centered * centered, statistic_axes_);
    const auto scale = Literal(1) / (variance + eps).sqrt();
    return std::array{centered * scale, mean, variance, scale};
  };
  auto [values, mean, variance, scale] = evaluate(name_, formula, shaped(input, grouped_));
  return {shaped(values, sizes_), std::move(mean), std::move(variance), std::move(scale)};
}

Standardized Norm::standardize_by(const Tensor& x, const Tensor& mean, const Tensor& scale) const {
  Dims shape = grouped_;
  for (const int64_t axis : statistic_axes_) shape[axis] = 1;
  Standardized result{.mean = shaped(mean, shape), .scale = shaped(scale, shape)};
  result.values = shaped((shaped(x, grouped_) - result.mean) * result.scale, sizes_);
  return result;
}

Standardized Norm::standardize_by_running(const Tensor& x, const Tensor& running_mean,
                                          const Tensor& running_var, double eps) const {
  return standardize_by(x, running_mean, (running_var.to(x.dtype()) + eps).rsqrt());
}

Tensor Norm::affine(Tensor values, const Tensor& weight, const Tensor& bias) const {
  if (weight.defined()) values = mul(name_, values, shaped(weight, parameter_shape_));
  return bias.defined() ? add(name_, values, shaped(bias, parameter_shape_)) : values;
}

void Norm::update_running(const Tensor& running_mean, const Tensor& running_var,
                          const Standardized& batch, double momentum) const {
  const auto count =
      static_cast<double>(graph::numel(sizes_)) / static_cast<double>(batch.mean.numel());
  const auto update = [&](const Tensor& running, const Tensor& statistic, double share) {
    running.copy_(widened(running) * (1 - momentum) + statistic.flatten() * share);
  };
  const TransactionScope together(TransactionScope::OfOneOp{});
  update(running_mean, batch.mean, momentum);
  // The running variance is the unbiased estimate.
  update(running_var, batch.variance, momentum * count / (count - 1));
}

Tensor Norm::input_gradient(const Tensor& gradient, const Standardized& input,
                            const Tensor& weight) const {
  const auto formula = [&](const auto& g, const auto& y, const auto& factor) {
    return (g - mean_over(g, statistic_axes_) - y * mean_over(g * y, statistic_axes_)) * factor;
  };
  // Batch norm's weight is constant within each mean, so it can be applied afterwards. The two
  // means are then the same sums as the gradients of the bias and the weight.
  if (statistic_axes_ == broadcast_axes_)
    return evaluate(name_, formula, gradient, input.values, affine(input.scale, weight, {}));
  return shaped(evaluate(name_, formula, shaped(affine(gradient, weight, {}), grouped_),
                         shaped(input.values, grouped_), input.scale),
                sizes_);
}

Tensor Norm::input_gradient_by_running(const Tensor& g, const Standardized& input,
                                       const Tensor& weight) const {
  return g * affine(input.scale, weight, {});
}

Tensor Norm::weight_gradient(const Tensor& g, const Standardized& input) const {
  return bias_gradient(g * input.values);
}

Tensor Norm::bias_gradient(const Tensor& g) const {
  return broadcast_axes_.empty() ? g : g.sum(broadcast_axes_);
}

Tensor Norm::centered(const Standardized& input) const {
  return shaped(shaped(input.values, grouped_) / input.scale, sizes_);
}

}  // namespace tarry::lazy
