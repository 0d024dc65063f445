#include <algorithm>
#include <limits>

#include "lazy/autograd/node.h"
#include "lazy/ops/activation_formulas.h"
#include "lazy/ops/arithmetic.h"
#include "lazy/ops/precision.h"
#include "lazy/ops/standardizing.h"
#include "lazy/recording/axes.h"
#include "tarry/functions.h"
#include "tarry/grad_mode.h"

namespace tarry {
namespace {

using lazy::Norm;
using lazy::Saved;

/// `input` less its maximum along `dim`, so that no exponential overflows.
Tensor shifted(std::string_view caller, const Tensor& input, int64_t dim) {
  Tensor x = lazy::untracked(input, caller);
  graph::check_domain(caller, graph::Op::Exp, x.dtype());
  graph::resolve_axis(caller, dim, x.dim());
  return x.numel() == 0 ? x : x - x.amax(dim, /*keepdim=*/true);
}

struct Normalized {
  Tensor output;
  /// It has no history.
  lazy::Standardized input;
};

/// Applies `norm` with the statistics of `x` itself, as one node of the autograd graph.
Normalized normalize(const Norm& norm, const Tensor& x, const Tensor& weight, const Tensor& bias,
                     double eps) {
  Normalized result;
  {
    const NoGradGuard has_its_own_rule;
    result.input = norm.standardize(x, eps);
    // Backward reads the standardized values, so the caller gets another tensor to change in place.
    result.output = weight.defined() || bias.defined()
                        ? norm.affine(result.input.values, weight, bias)
                        : result.input.values.clone();
  }
  if (!lazy::tracks(x) && !lazy::tracks(weight) && !lazy::tracks(bias)) return result;
  const bool needs_values = lazy::tracks(x) || lazy::tracks(weight);
  const std::array saved = {Saved(result.input.values, needs_values),
                            Saved(result.input.scale, needs_values),
                            Saved(weight, weight.defined() && lazy::tracks(x))};
  lazy::attach(result.output, {x, weight, bias}, [norm, eps, saved](const Tensor& g, size_t which) {
    if (which == 2) return norm.bias_gradient(g);
    lazy::Standardized input{.values = saved[0].get(norm.name()),
                             .scale = saved[1].get(norm.name())};
    // A second derivative needs the values and the scale as functions of the input.
    if (lazy::grad_enabled())
      input = norm.standardize(lazy::as_input(0, norm.centered(input)), eps);
    if (which == 1) return norm.weight_gradient(g, input);
    return norm.input_gradient(g, input, lazy::as_input(1, saved[2].get(norm.name())));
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

void check_dtypes(std::string_view caller, const Tensor& x, Parameters parameters) {
  lazy::ParameterDtypes dtypes(x.dtype());
  for (const Tensor* parameter : parameters) {
    if (!parameter->defined()) continue;
    const Dtype dtype = lazy::cast_up(*parameter).dtype();
    if (dtypes.admit(dtype)) continue;
    if (dtype != dtypes.first())
      fail("{}: the parameters' dtypes differ: {} and {}", caller, dtypes.first(), dtype);
    fail("{}: the input is {}, and a parameter {}", caller, x.dtype(), dtype);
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

/// Throws unless `x` is a batch of floats, and each parameter has one value for each channel.
void check_channels(std::string_view caller, const Tensor& x, Parameters parameters) {
  const Dims& sizes = lazy::impl(x, caller).layout.sizes;
  graph::check_domain(caller, graph::Op::Sqrt, x.dtype());
  if (sizes.size() < 2) fail("{}: expected [samples, channels, ...], got {}", caller, sizes);
  check_parameters(caller, parameters, sizes[1]);
  check_dtypes(caller, x, parameters);
}

}  // namespace

Tensor softmax(const Tensor& x, int64_t dim) {
  return lazy::in_full_precision("softmax", {lazy::cast_up(x)}, [dim](const Tensor& input) {
    const Tensor weights = shifted("softmax", input, dim).exp();
    Tensor result = weights / weights.sum(dim, /*keepdim=*/true);
    if (!lazy::tracks(input)) return result;
    lazy::attach(result, {input}, [dim, output = Saved(result)](const Tensor& g, size_t) {
      return lazy::softmax_gradient(g, lazy::as_output(output.get("softmax")), dim);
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
      return lazy::log_softmax_gradient(g, lazy::as_output(output.get("log_softmax")), dim);
    });
    return result;
  });
}

Tensor layer_norm(const Tensor& x, const Dims& normalized_shape, const Tensor& weight,
                  const Tensor& bias, double eps) {
  const Dims axes = trailing_axes("layer_norm", x, normalized_shape, {&weight, &bias});
  check_dtypes("layer_norm", x, {&weight, &bias});
  return lazy::in_full_precision(
      "layer_norm", {lazy::cast_up(x), weight, bias}, [&](const Tensor& input) {
        return normalize(Norm::layer(input.sizes(), axes.size()), input, weight, bias, eps).output;
      });
}

Tensor rms_norm(const Tensor& x, const Dims& normalized_shape, const Tensor& weight,
                std::optional<double> eps) {
  const Dims axes = trailing_axes("rms_norm", x, normalized_shape, {&weight});
  const double floor = eps.value_or(x.dtype() == kFloat64 ? std::numeric_limits<double>::epsilon()
                                                          : std::numeric_limits<float>::epsilon());
  return lazy::in_full_precision("rms_norm", {lazy::cast_up(x), weight}, [&](const Tensor& input) {
    const Tensor scale = (input.square().mean(axes, /*keepdim=*/true) + floor).rsqrt();
    return weight.defined() ? lazy::mul("rms_norm", input * scale, weight) : input * scale;
  });
}

Tensor group_norm(const Tensor& x, int64_t groups, const Tensor& weight, const Tensor& bias,
                  double eps) {
  check_channels("group_norm", x, {&weight, &bias});
  if (groups < 1 || x.size(1) % groups != 0)
    fail("group_norm: {} groups do not divide the channels of {}", groups, x.sizes());
  return lazy::in_full_precision(
      "group_norm", {lazy::cast_up(x), weight, bias}, [&](const Tensor& input) {
        return normalize(Norm::group(input.sizes(), groups), input, weight, bias, eps).output;
      });
}

Tensor batch_norm(const Tensor& x, const Tensor& running_mean, const Tensor& running_var,
                  const Tensor& weight, const Tensor& bias, bool training, double momentum,
                  double eps) {
  constexpr std::string_view kName = "batch_norm";
  check_channels(kName, x, {&running_mean, &running_var, &weight, &bias});
  const bool keeps_statistics = running_mean.defined() && running_var.defined();
  if (!keeps_statistics && (!training || running_mean.defined() || running_var.defined())) {
    fail("batch_norm: it needs both running statistics, or in training neither");
  }
  if (training && x.numel() == x.size(1))
    fail("batch_norm: training needs more than one value for each channel, got {}", x.sizes());
  const Norm norm = Norm::batch(x.sizes());

  return lazy::in_full_precision(
      kName, {x, running_mean, running_var, weight, bias}, [&](const Tensor& input) {
        if (!training) {
          return norm.affine(
              norm.standardize_by_running(input, running_mean, running_var, eps).values, weight,
              bias);
        }
        const Normalized result = normalize(norm, input, weight, bias, eps);
        if (keeps_statistics && input.numel() > 0) {
          const NoGradGuard no_grad;
          norm.update_running(running_mean, running_var, result.input, momentum);
        }
        return result.output;
      });
}

}  // namespace tarry
