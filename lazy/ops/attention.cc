#include "lazy/ops/attention.h"

#include <cmath>

#include "lazy/autograd/engine.h"
#include "lazy/autograd/joint.h"
#include "lazy/ops/arithmetic.h"
#include "lazy/ops/dropout.h"
#include "lazy/ops/precision.h"
#include "lazy/recording/generator.h"
#include "tarry/creation.h"
#include "tarry/devices.h"
#include "tarry/functions.h"
#include "tarry/grad_mode.h"

namespace tarry {
namespace {

using graph::Attention;
using lazy::AttentionCall;
using lazy::impl;
using lazy::Literal;
using Tensors = std::vector<Tensor>;

constexpr std::string_view kName = "scaled_dot_product_attention";
constexpr size_t kMask = AttentionCall::kMask;

bool is_empty(const Tensor& x) { return x.defined() && x.numel() == 0; }

Dims score_sizes(const Tensors& inputs) {
  return {inputs[0].size(0), inputs[0].size(1), inputs[0].size(2), inputs[1].size(2)};
}

/// The primitive's results. With a gradient, they are those of its backward form.
Tensors record_primitive(const AttentionCall& call, const Tensors& inputs,
                         const AttentionCall::Draws& draws, const Tensor& gradient = {}) {
  const Tensor& query = inputs[0];
  Tensors tensors = {query, inputs[1], inputs[2], draws.seed, draws.counter};
  if (gradient.defined()) tensors.push_back(gradient);
  if (const Tensor& mask = inputs[kMask]; mask.defined()) {
    const Dtype dtype = mask.dtype() == kBool ? kBool : graph::widened(query.dtype());
    tensors.push_back(mask.to(dtype).expand(score_sizes(inputs)));
  }
  const Attention form{
      .causal = call.causal, .drops = call.dropout_rate > 0, .backward = gradient.defined()};
  return lazy::record::attention(kName, form, tensors, call.scale_for(query), call.dropout_rate);
}

/// The next numbers of the generator, if dropout needs any, on the device of `neighbour`.
AttentionCall::Draws draws_beside(const Tensor& neighbour, bool drops) {
  const lazy::RandomState random = drops ? lazy::take_random_states() : lazy::RandomState();
  const auto word = [&](Scalar value) {
    return lazy::record::fill(kName, impl(neighbour).session(), value, {.dtype = kInt64});
  };
  return {word(random.seed), word(random.counter)};
}

/// A call with its gradients of every order.
struct DifferentiableCall {
  AttentionCall call;
  /// Undefined without dropout, so that no buffer then holds them from forward to backward.
  AttentionCall::Draws drawn;

  AttentionCall::Draws draws(const Tensors& inputs) const {
    return drawn.seed.defined() ? drawn : draws_beside(inputs[0], /*drops=*/false);
  }

  /// Where dropout keeps a weight. That depends on who runs the primitive, so the primitive is
  /// asked: with equal scores, and columns of an identity for values, it gives its weights back.
  Tensor kept(const Tensors& inputs) const {
    const NoGradGuard untracked;
    const Tensor& value = inputs[2];
    const int64_t keys = value.size(2);
    const int64_t width = value.size(3);
    const auto zeros_for = [](const Tensor& x) { return zeros(x.sizes(), x.dtype()); };
    const AttentionCall unmasked{.scale = call.scale, .dropout_rate = call.dropout_rate};
    Tensors parts;
    for (int64_t first = 0; first < keys; first += width) {
      const Tensor columns = (arange(keys).unsqueeze(1) == arange(width) + first).to(value.dtype());
      parts.push_back(unmasked.forward(
          {zeros_for(inputs[0]), zeros_for(inputs[1]), columns.expand(value.sizes()), Tensor()},
          drawn));
    }
    return cat(parts, 3).narrow(3, 0, keys) > 0;
  }

  /// The same result from simpler ops, which hold all of the scores at once.
  Tensor composed(const Tensors& inputs) const {
    const Literal hidden(-std::numeric_limits<double>::infinity());
    const Dims sizes = score_sizes(inputs);
    const auto for_each_head = [&](const Tensor& x) {
      return lazy::widened(x)
          .unsqueeze(2)
          .expand({-1, -1, sizes[1] / std::max<int64_t>(x.size(1), 1), -1, -1})
          .flatten(1, 2);
    };
    const AutocastGuard as_they_are(std::nullopt);
    const DeviceGuard beside_them(inputs[0].device());

    Tensor scores = lazy::widened(inputs[0]).matmul(for_each_head(inputs[1]).transpose(2, 3)) *
                    call.scale_for(inputs[0]);
    if (const Tensor& mask = inputs[kMask]; mask.defined())
      scores =
          mask.dtype() == kBool ? select(mask, scores, hidden) : scores + mask.to(scores.dtype());
    if (call.causal) scores = select(ones({sizes[2], sizes[3]}, kBool).tril(), scores, hidden);
    // A query that may see no key gives zeros, where the softmax would give NaNs.
    const Tensor is_blind = compare(kName, graph::Op::Eq, scores, hidden).all(3, /*keepdim=*/true);
    Tensor shares = select(is_blind, Literal(0), softmax(select(is_blind, Literal(0), scores), 3));
    if (const double p = call.dropout_rate; p > 0 && std::ranges::none_of(inputs, is_empty))
      shares = lazy::masked_and_scaled(shares, kept(inputs), p == 1 ? 0 : 1 / (1 - p));
    return shares.matmul(for_each_head(inputs[2])).to(inputs[0].dtype());
  }

  /// The primitive's gradients have no gradients, so a second derivative takes the composed form.
  Tensors differentiable_gradients(Tensors inputs, const Tensor& gradient) const {
    Tensors tracked;
    for (size_t i = 0; i < inputs.size(); ++i) {
      inputs[i] = lazy::as_input(i, inputs[i]);
      if (lazy::tracks(inputs[i])) tracked.push_back(inputs[i]);
    }
    const Tensor result = composed(inputs);
    const Tensors found = lazy::gradients_for(tracked, {&result, 1}, {&gradient, 1},
                                              {.retain_graph = true, .create_graph = true});
    for (auto next = found.begin(); Tensor& input : inputs)
      input = lazy::tracks(input) ? *next++ : Tensor();
    return inputs;
  }

  Tensor run(const Tensors& inputs) const {
    Tensor result = call.forward(inputs, draws(inputs));
    if (!result.defined()) return composed(inputs);
    if (std::ranges::none_of(inputs, [](const Tensor& x) { return lazy::tracks(x); }))
      return result;
    return lazy::with_history(
        kName, {result}, inputs, [*this, saved = lazy::save_all(inputs)](const Tensors& given) {
          const Tensors kept = lazy::get_all(kName, saved);
          return lazy::grad_enabled() ? differentiable_gradients(kept, given[0])
                                      : call.backward(kept, draws(kept), given[0]);
        })[0];
  }
};

/// The sizes before the last three.
Dims samples_of(const Tensor& x) {
  const Dims& sizes = impl(x).layout.sizes;
  return std::span(sizes.begin(), std::max<size_t>(sizes.size(), 3) - 3);
}

/// `x` as [samples, heads, length, depth], with its leading axes broadcast to `samples` and merged.
Tensor in_four_axes(Tensor x, Dims samples) {
  while (x.dim() < 3) x = x.unsqueeze(0);
  const Dims sizes = {graph::numel(samples), x.size(-3), x.size(-2), x.size(-1)};
  for (int axis = 0; axis < 3; ++axis) samples.push_back(-1);
  return x.expand(samples).reshape(sizes);
}

}  // namespace

double AttentionCall::scale_for(const Tensor& query) const {
  return scale.value_or(1 / std::sqrt(std::max<double>(static_cast<double>(query.size(-1)), 1)));
}

Tensor AttentionCall::forward(const Inputs& inputs, const Draws& draws) const {
  const Tensors results = record_primitive(*this, inputs, draws);
  return results.empty() ? Tensor() : results[0];
}

Tensors AttentionCall::backward(const Inputs& inputs, const Draws& draws,
                                const Tensor& gradient) const {
  Tensors gradients = record_primitive(*this, inputs, draws, gradient);
  gradients.resize(inputs.size());
  return gradients;
}

Tensor scaled_dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                    const AttentionOptions& options) {
  Tensors inputs = {lazy::cast_down(query), lazy::cast_down(key), lazy::cast_down(value)};
  Dims samples;
  for (const Tensor& input : inputs) {
    if (impl(input, kName).layout.rank() < 2)
      fail("{}: expected [..., length, depth], got {}", kName, input.sizes());
    if (input.dtype() != inputs[0].dtype())
      fail("{}: the dtypes differ: {} and {}", kName, inputs[0].dtype(), input.dtype());
    samples = graph::broadcast_sizes(kName, samples, samples_of(input));
  }
  graph::check_domain(kName, graph::Op::Attention, query.dtype());
  if (const double p = options.dropout_p; std::isnan(p) || p < 0 || p > 1)
    fail("{}: dropout_p must be in [0, 1], got {}", kName, p);

  Dims sizes = samples;
  if (std::max({query.dim(), key.dim(), value.dim()}) > 2)
    sizes.push_back(query.dim() > 2 ? query.size(-3) : 1);
  sizes.push_back(query.size(-2));
  sizes.push_back(key.size(-2));
  const Tensor& mask = options.mask;
  if (mask.defined() && (graph::broadcast_sizes(kName, sizes, mask.sizes()) != sizes ||
                         graph::info(mask.dtype()).category == graph::Category::Integer)) {
    fail("{}: expected a bool or float mask that broadcasts to {}, got {}{}", kName, sizes,
         mask.dtype(), mask.sizes());
  }
  sizes.back() = value.size(-1);

  inputs.push_back(mask);
  return lazy::observed(kName, {inputs[0], key, value, mask}, [&] {
    Tensors in_four;
    for (const Tensor& input : inputs)
      in_four.push_back(input.defined() ? in_four_axes(input, samples) : input);
    const DifferentiableCall call{.call = {.causal = options.is_causal,
                                           .scale = options.scale,
                                           .dropout_rate = options.dropout_p},
                                  .drawn = options.dropout_p > 0
                                               ? draws_beside(in_four[0], /*drops=*/true)
                                               : AttentionCall::Draws()};
    const Tensor result = call.run(in_four);
    return result.sizes() == sizes ? result : lazy::own_result(result.view(sizes));
  });
}

}  // namespace tarry
