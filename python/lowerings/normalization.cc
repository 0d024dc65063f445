#include "lazy/ops/standardizing.h"
#include "python/lowerings/channels.h"
#include "python/lowerings/lowering.h"

namespace tarry::python {
namespace {

using lazy::standardizing_gradient;
using lazy::widened;
using Three = std::tuple<Tensor, Tensor, Tensor>;

/// The statistics of 16-bit floats are float32, as on a CUDA device.
lazy::Standardized moments_of(const Tensor& x, const Dims& axes, double eps) {
  require(graph::is_float(x.dtype()));
  return lazy::standardize("norm", widened(x), axes, eps);
}

Tensor affine(Tensor y, const Tensor& weight, const Tensor& bias, const Dims& shape) {
  require((!weight.defined() || weight.numel() == graph::numel(shape)) &&
          (!bias.defined() || bias.numel() == graph::numel(shape)));
  const auto shaped = [&](const Tensor& x) { return x.sizes() == shape ? x : x.reshape(shape); };
  if (weight.defined()) y = y * shaped(weight);
  return bias.defined() ? y + shaped(bias) : y;
}

/// `wanted` is PyTorch's mask of the input's, the weight's and the bias's.
Three gradients(const Dims& wanted, const Tensor& x, const Tensor& of_input, const Tensor& g,
                const Tensor& y, const Dims& axes, const Tensor& weight) {
  const auto total = [&](const Tensor& terms) {
    return (axes.empty() ? terms : terms.sum(axes))
        .to(weight.defined() ? weight.dtype() : x.dtype());
  };
  return {wanted[0] != 0 ? of_input.reshape(x.sizes()).to(x.dtype()) : Tensor(),
          wanted[1] != 0 ? total(g * y) : Tensor(), wanted[2] != 0 ? total(g) : Tensor()};
}

Dims axes_between(int64_t first, int64_t last) {
  Dims axes;
  for (int64_t axis = first; axis < last; ++axis) axes.push_back(axis);
  return axes;
}

Three layer_norm_forward(const Tensor& x, const Dims& shape, const Tensor& weight,
                         const Tensor& bias, double eps) {
  const int64_t first = x.dim() - std::ssize(shape);
  require(first >= 0 && !shape.empty() &&
          std::equal(shape.begin(), shape.end(), x.sizes().begin() + first));
  require((!weight.defined() || weight.sizes() == shape) &&
          (!bias.defined() || bias.sizes() == shape));
  const auto moments = moments_of(x, axes_between(first, x.dim()), eps);
  const Tensor mean = graph::numel(shape) == 0 ? zeros_like(moments.mean) : moments.mean;
  return {affine(moments.values, weight, bias, shape).to(x.dtype()), mean, moments.scale};
}

Three layer_norm_backward(const Tensor& gradient, const Tensor& x, const Dims& shape,
                          const Tensor& mean, const Tensor& scale, const Tensor& weight,
                          const Tensor& bias, const Dims& wanted) {
  const int64_t first = x.dim() - std::ssize(shape);
  const Tensor g = widened(gradient);
  const Tensor y = (widened(x) - mean) * scale;
  return gradients(wanted, x,
                   standardizing_gradient("norm", affine(g, weight, {}, shape), y, scale,
                                          axes_between(first, x.dim())),
                   g, y, axes_between(0, first), weight.defined() ? weight : bias);
}

Three group_norm_forward(const Tensor& x, const Tensor& weight, const Tensor& bias, int64_t samples,
                         int64_t channels, int64_t places, int64_t groups, double eps) {
  require(groups > 0 && channels % groups == 0);
  const auto moments = moments_of(x.reshape({samples, groups, channels / groups * places}), 2, eps);
  const Tensor y = moments.values.view(x.sizes());
  const Tensor mean = channels * places == 0 ? zeros_like(moments.mean) : moments.mean;
  return {affine(y, weight, bias, channel_shape(x)).to(x.dtype()), mean.squeeze(2),
          moments.scale.squeeze(2)};
}

Three group_norm_backward(const Tensor& gradient, const Tensor& x, const Tensor& mean,
                          const Tensor& scale, const Tensor& weight, int64_t samples,
                          int64_t channels, int64_t places, int64_t groups, const Dims& wanted) {
  const Dims grouped = {samples, groups, channels / groups * places};
  const Tensor g = widened(gradient);
  const Tensor y = (widened(x).reshape(grouped) - mean.unsqueeze(2)) * scale.unsqueeze(2);
  const Tensor of_input = standardizing_gradient(
      "norm", affine(g, weight, {}, channel_shape(x)).reshape(grouped), y, scale.unsqueeze(2), 2);
  return gradients(wanted, x, of_input, g, y.view(x.sizes()), all_but_channels(x), weight);
}

Three batch_norm_forward(const Tensor& x, const Tensor& weight, const Tensor& bias,
                         const Tensor& running_mean, const Tensor& running_var, bool training,
                         double momentum, double eps) {
  const Dims shape = channel_shape(x);
  require(running_mean.defined() == running_var.defined() &&
          (training ? x.numel() > 0 : running_mean.defined()));
  if (!training) {
    const Tensor y =
        (widened(x) - running_mean.view(shape)) * (widened(running_var) + eps).rsqrt().view(shape);
    return {affine(y, weight, bias, shape).to(x.dtype()), zeros(0, y.dtype()), zeros(0, y.dtype())};
  }
  const auto moments = moments_of(x, all_but_channels(x), eps);
  const Tensor y = affine(moments.values, weight, bias, shape).to(x.dtype());
  if (running_mean.defined()) {
    require(running_mean.sizes() == Dims(shape[0]) && running_var.sizes() == Dims(shape[0]));
    const double count = static_cast<double>(x.numel()) / static_cast<double>(shape[0]);
    running_mean.copy_(widened(running_mean) * (1 - momentum) + moments.mean.flatten() * momentum);
    running_var.copy_(widened(running_var) * (1 - momentum) +
                      moments.variance.flatten() * (momentum * count / (count - 1)));
  }
  return {y, moments.mean.flatten(), moments.scale.flatten()};
}

Three batch_norm_backward(const Tensor& gradient, const Tensor& x, const Tensor& weight,
                          const Tensor& running_mean, const Tensor& running_var,
                          const Tensor& saved_mean, const Tensor& saved_scale, bool training,
                          double eps, const Dims& wanted) {
  const Dims shape = channel_shape(x);
  const Dims axes = all_but_channels(x);
  const Tensor g = widened(gradient);
  const Tensor scale = (training ? saved_scale : (widened(running_var) + eps).rsqrt()).view(shape);
  const Tensor y = (widened(x) - (training ? saved_mean : running_mean).view(shape)) * scale;
  // The weight is one number in each channel, so it can wait until after the means.
  const Tensor factor = affine(scale, weight, {}, shape);
  return gradients(wanted, x,
                   training ? standardizing_gradient("norm", g, y, factor, axes) : g * factor, g, y,
                   axes, weight);
}

}  // namespace

Lowerings normalization_lowerings() {
  return {
      {"native_layer_norm", layer_norm_forward},
      {"native_layer_norm_backward", layer_norm_backward},
      {"native_group_norm", group_norm_forward},
      {"native_group_norm_backward", group_norm_backward},
      {"native_batch_norm _native_batch_norm_legit", batch_norm_forward},
      {"native_batch_norm_backward", batch_norm_backward},
  };
}

}  // namespace tarry::python
