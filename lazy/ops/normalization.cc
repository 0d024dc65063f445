#include <algorithm>
#include <limits>

#include "lazy/autograd/node.h"
#include "lazy/functions.h"
#include "lazy/grad_mode.h"
#include "lazy/ops/arithmetic.h"
#include "lazy/ops/axes.h"
#include "lazy/ops/precision.h"
#include "lazy/ops/standardizing.h"

namespace tarry {
namespace {

using lazy::Literal;
using lazy::Saved;

/// `input` less its maximum along `dim`, so that no exponential overflows.
Tensor shifted(std::string_view caller, const Tensor& input, int64_t dim) {
  Tensor x = lazy::untracked(input, caller);
  graph::check_domain(caller, graph::Op::Exp, x.dtype());
  graph::resolve_axis(caller, dim, x.dim());
  return x.numel() == 0 ? x : x - x.amax(dim, /*keepdim=*/true);
}

/// Only its values have a history.
lazy::Standardized standardized(std::string_view caller, const Tensor& input, const Dims& axes,
                                double eps) {
  lazy::Standardized result = lazy::standardize(caller, lazy::untracked(input, caller), axes, eps);
  if (!lazy::tracks(input)) return result;
  lazy::attach(result.values, {input},
               [caller, axes, eps, output = Saved(result.values), saved = Saved(result.scale)](
                   const Tensor& g, size_t) {
                 Tensor y = output.get(caller);
                 Tensor factor = saved.get(caller);
                 if (lazy::grad_enabled()) {
                   // This is the input but for its mean, which nothing here depends on.
                   const Tensor again = lazy::as_input(0, y / factor);
                   factor = lazy::standardize(caller, again, axes, eps).scale;
                   y = lazy::as_output(y);
                 }
                 return lazy::standardizing_gradient(caller, g, y, factor, axes);
               });
  return result;
}

using Parameters = std::initializer_list<const Tensor*>;

void check_parameters(std::string_view caller, Parameters parameters, const Dims& shape) {
  for (const Tensor* parameter : parameters) {
    if (!parameter->defined() || parameter->sizes() == shape) continue;
    fail("{}: expected parameters of shape {}, got {}", caller, shape, parameter->sizes());
  }
}

/// The axes of `x` that `shape` stands for.
Dims trailing_axes(std::string_view caller, const Tensor& x, const Dims& shape,
                   Parameters parameters) {
  const Dims& sizes = lazy::impl(x, caller).layout.sizes;
  graph::check_domain(caller, graph::Op::Sqrt, x.dtype());
  if (shape.empty() || shape.size() > sizes.size() ||
      !std::equal(sizes.end() - shape.size(), sizes.end(), shape.begin())) {
    fail("{}: the shape {} does not end in {}", caller, sizes, shape);
  }
  check_parameters(caller, parameters, shape);
  Dims axes;
  for (int64_t axis = -std::ssize(shape); axis < 0; ++axis) axes.push_back(axis);
  return axes;
}

/// The shape that the parameters take against `x`, each of which has one value for each channel.
Dims channel_shape(std::string_view caller, const Tensor& x, Parameters parameters) {
  const Dims& sizes = lazy::impl(x, caller).layout.sizes;
  graph::check_domain(caller, graph::Op::Sqrt, x.dtype());
  if (sizes.size() < 2) fail("{}: expected [samples, channels, ...], got {}", caller, sizes);
  check_parameters(caller, parameters, sizes[1]);
  return lazy::per_channel(sizes);
}

Tensor affine(std::string_view caller, Tensor y, const Tensor& weight, const Tensor& bias,
              const Dims& shape) {
  const auto shaped = [&](const Tensor& parameter) {
    return parameter.sizes() == shape ? parameter : parameter.view(shape);
  };
  // Backward needs `y` as it is, so the caller must have another to change in place.
  if (!weight.defined() && !bias.defined()) return lazy::own_result(y);
  if (weight.defined()) y = lazy::mul(caller, y, shaped(weight));
  return bias.defined() ? lazy::add(caller, y, shaped(bias)) : y;
}

}  // namespace

Tensor softmax(const Tensor& x, int64_t dim) {
  return lazy::in_full_precision("softmax", {lazy::cast_up(x)}, [dim](const Tensor& input) {
    const Tensor weights = shifted("softmax", input, dim).exp();
    Tensor result = weights / weights.sum(dim, /*keepdim=*/true);
    if (!lazy::tracks(input)) return result;
    lazy::attach(result, {input}, [dim, output = Saved(result)](const Tensor& g, size_t) {
      const Tensor y = lazy::as_output(output.get("softmax"));
      return y * (g - (g * y).sum(dim, /*keepdim=*/true));
    });
    return result;
  });
}

Tensor log_softmax(const Tensor& x, int64_t dim) {
  return lazy::in_full_precision("log_softmax", {lazy::cast_up(x)}, [dim](const Tensor& input) {
    const Tensor scores = shifted("log_softmax", input, dim);
    Tensor result = scores - scores.exp().sum(dim, /*keepdim=*/true).log();
    if (!lazy::tracks(input)) return result;
    lazy::attach(result, {input}, [dim, output = Saved(result)](const Tensor& g, size_t) {
      return g - lazy::as_output(output.get("log_softmax")).exp() * g.sum(dim, /*keepdim=*/true);
    });
    return result;
  });
}

Tensor layer_norm(const Tensor& x, const Dims& normalized_shape, const Tensor& weight,
                  const Tensor& bias, double eps) {
  const Dims axes = trailing_axes("layer_norm", x, normalized_shape, {&weight, &bias});
  return lazy::in_full_precision(
      "layer_norm", {lazy::cast_up(x), weight, bias}, [&](const Tensor& input) {
        return affine("layer_norm", standardized("layer_norm", input, axes, eps).values, weight,
                      bias, normalized_shape);
      });
}

Tensor rms_norm(const Tensor& x, const Dims& normalized_shape, const Tensor& weight,
                std::optional<double> eps) {
  const Dims axes = trailing_axes("rms_norm", x, normalized_shape, {&weight});
  const double floor = eps.value_or(x.dtype() == kFloat64 ? std::numeric_limits<double>::epsilon()
                                                          : std::numeric_limits<float>::epsilon());
  return lazy::in_full_precision("rms_norm", {lazy::cast_up(x), weight}, [&](const Tensor& input) {
    const Tensor scale = (input.square().mean(axes, /*keepdim=*/true) + floor).rsqrt();
    return affine("rms_norm", input * scale, weight, {}, normalized_shape);
  });
}

Tensor group_norm(const Tensor& x, int64_t groups, const Tensor& weight, const Tensor& bias,
                  double eps) {
  const Dims shape = channel_shape("group_norm", x, {&weight, &bias});
  if (groups < 1 || shape[0] % groups != 0)
    fail("group_norm: {} groups do not divide the channels of {}", groups, x.sizes());
  return lazy::in_full_precision(
      "group_norm", {lazy::cast_up(x), weight, bias}, [&](const Tensor& input) {
        const Dims sizes = input.sizes();
        const Tensor grouped =
            input.reshape({sizes[0], groups, graph::product(sizes, 1, sizes.size()) / groups});
        return affine("group_norm", standardized("group_norm", grouped, 2, eps).values.view(sizes),
                      weight, bias, shape);
      });
}

Tensor batch_norm(const Tensor& x, const Tensor& running_mean, const Tensor& running_var,
                  const Tensor& weight, const Tensor& bias, bool training, double momentum,
                  double eps) {
  constexpr std::string_view kName = "batch_norm";
  const Dims shape = channel_shape(kName, x, {&running_mean, &running_var, &weight, &bias});
  const bool keeps_statistics = running_mean.defined() && running_var.defined();
  if (!keeps_statistics && (!training || running_mean.defined() || running_var.defined())) {
    fail("batch_norm: it needs both running statistics, or in training neither");
  }
  if (training && x.numel() == shape[0])
    fail("batch_norm: training needs more than one value for each channel, got {}", x.sizes());
  Dims axes = {0};
  for (int64_t axis = 2; axis < x.dim(); ++axis) axes.push_back(axis);

  return lazy::in_full_precision(
      kName, {x, running_mean, running_var, weight, bias}, [&](const Tensor& input) {
        if (!training) {
          const Tensor scale = (running_var.to(input.dtype()) + eps).rsqrt().view(shape);
          return affine(kName, (input - running_mean.view(shape)) * scale, weight, bias, shape);
        }
        const auto [values, mean, variance, scale] = standardized(kName, input, axes, eps);
        Tensor y = affine(kName, values, weight, bias, shape);
        if (keeps_statistics && input.numel() > 0) {
          const NoGradGuard no_grad;
          const double count = static_cast<double>(input.numel()) / static_cast<double>(shape[0]);
          running_mean.copy_(lerp(running_mean, mean.flatten(), momentum));
          running_var.copy_(
              lerp(running_var, variance.flatten() * Literal(count / (count - 1)), momentum));
        }
        return y;
      });
}

}  // namespace tarry
