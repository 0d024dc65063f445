#include "tarry/layers.h"

#include <algorithm>
#include <cmath>

#include "graph/fail.h"
#include "graph/shape_rules.h"
#include "tarry/creation.h"
#include "tarry/functions.h"
#include "tarry/operators.h"

namespace tarry::nn {
namespace {

/// Uniform within `1 / sqrt(inputs)` of zero, where each row of `weight` has that many inputs.
Tensor initial_values(const Dims& sizes, const Dims& weight) {
  const int64_t inputs = std::max<int64_t>(graph::product(weight, 1, weight.size()), 1);
  const double bound = 1 / std::sqrt(static_cast<double>(inputs));
  return rand(sizes) * (2 * bound) - bound;
}

}  // namespace

Linear::Linear(int64_t in_features, int64_t out_features, const LinearOptions& options) {
  const Dims shape = {out_features, in_features};
  graph::check_sizes("Linear", shape);
  weight = register_parameter("weight", initial_values(shape, shape));
  if (options.bias) bias = register_parameter("bias", initial_values(out_features, shape));
}

Tensor Linear::forward(const Tensor& x) const { return linear(x, weight, bias); }

LayerNorm::LayerNorm(const Dims& normalized_shape, const LayerNormOptions& options)
    : options_(options) {
  graph::check_sizes("LayerNorm", normalized_shape);
  weight = register_parameter("weight", ones(normalized_shape));
  bias = register_parameter("bias", zeros(normalized_shape));
}

Tensor LayerNorm::forward(const Tensor& x) const {
  return layer_norm(x, weight.sizes(), weight, bias, options_.eps);
}

Embedding::Embedding(int64_t count, int64_t features) {
  graph::check_sizes("Embedding", {count, features});
  weight = register_parameter("weight", randn({count, features}));
}

Tensor Embedding::forward(const Tensor& indices, std::source_location where) const {
  return embedding(weight, indices, where);
}

Tensor Dropout::forward(const Tensor& x) const { return dropout(x, p_, is_training()); }

Conv::Conv(int64_t in_channels, int64_t out_channels, const Dims& window,
           const ConvOptions& options, bool with_bias)
    : options_(options) {
  if (options.groups < 1 || in_channels % options.groups != 0 ||
      out_channels % options.groups != 0) {
    fail("Conv: {} groups do not divide {} and {} channels", options.groups, in_channels,
         out_channels);
  }
  if (window.empty() || window.size() > 3) fail("Conv: a window has 1 to 3 sizes, got {}", window);
  Dims shape = {out_channels, in_channels / options.groups};
  for (const int64_t size : window) shape.push_back(size);
  graph::check_sizes("Conv", shape);
  weight = register_parameter("weight", initial_values(shape, shape));
  if (with_bias) bias = register_parameter("bias", initial_values(out_channels, shape));
}

BatchNorm::BatchNorm(int64_t channels, const BatchNormOptions& options) : options_(options) {
  graph::check_sizes("BatchNorm", channels);
  weight = register_parameter("weight", ones(channels));
  bias = register_parameter("bias", zeros(channels));
  running_mean = register_buffer("running_mean", zeros(channels));
  running_var = register_buffer("running_var", ones(channels));
  num_batches_tracked = register_buffer("num_batches_tracked", zeros({}, kInt64));
}

Tensor BatchNorm::forward(const Tensor& x) const {
  Tensor y = batch_norm(x, running_mean, running_var, weight, bias, is_training(),
                        options_.momentum, options_.eps);
  if (is_training()) num_batches_tracked.add_(1);
  return y;
}

}  // namespace tarry::nn
