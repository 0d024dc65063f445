#include "lazy/ops/standardizing.h"
#include "python/lowerings/lowering.h"

// A forward operator returns its output, the mean and the reciprocal of the deviation. For 16-bit
// floats the last two are float32, as on a CUDA device.

namespace tarry::python {
namespace {

using lazy::Norm;
using lazy::Standardized;
using lazy::widened;
using Three = std::tuple<Tensor, Tensor, Tensor>;

void require_dtypes(const Tensor& x, std::initializer_list<Tensor> parameters) {
  lazy::ParameterDtypes dtypes(x.dtype());
  for (const Tensor& parameter : parameters)
    require(!parameter.defined() || dtypes.admit(parameter.dtype()));
}

void require_channels(const Tensor& x, std::initializer_list<Tensor> parameters) {
  require_dtypes(x, parameters);
  require(graph::is_float(x.dtype()) && x.dim() >= 2);
  for (const Tensor& parameter : parameters)
    require(!parameter.defined() || parameter.sizes() == Dims(x.size(1)));
}

Three forward(const Norm& norm, const Tensor& x, const Standardized& input, const Tensor& weight,
              const Tensor& bias) {
  // PyTorch takes the mean of no elements to be zero here.
  return {norm.affine(input.values, weight, bias).to(x.dtype()),
          x.numel() == 0 ? zeros_like(input.mean) : input.mean, input.scale};
}

enum class Statistics : bool { OfInput, Running };

/// `wanted` says which of the input, the weight and the bias need a gradient. Those of the last two
/// have the dtype of `parameter`, if that is defined.
Three backward(const Norm& norm, const Tensor& gradient, const Tensor& x, const Standardized& input,
               const Tensor& weight, const Tensor& parameter, const Dims& wanted,
               Statistics statistics = Statistics::OfInput) {
  const Tensor g = widened(gradient);
  const auto of_input =
      statistics == Statistics::OfInput ? &Norm::input_gradient : &Norm::input_gradient_by_running;
  const Dtype dtype = parameter.defined() ? parameter.dtype() : x.dtype();
  return {wanted[0] != 0 ? (norm.*of_input)(g, input, weight).to(x.dtype()) : Tensor(),
          wanted[1] != 0 ? norm.weight_gradient(g, input).to(dtype) : Tensor(),
          wanted[2] != 0 ? norm.bias_gradient(g).to(dtype) : Tensor()};
}

Norm layer_norm_of(const Tensor& x, const Dims& shape, const Tensor& weight, const Tensor& bias) {
  const Dims sizes = x.sizes();
  require(graph::is_float(x.dtype()) && !shape.empty() && shape.size() <= sizes.size() &&
          std::equal(shape.begin(), shape.end(), sizes.end() - shape.size()));
  require((!weight.defined() || weight.sizes() == shape) &&
          (!bias.defined() || bias.sizes() == shape));
  require_dtypes(x, {weight, bias});
  return Norm::layer(sizes, shape.size());
}

Three layer_norm_forward(const Tensor& x, const Dims& shape, const Tensor& weight,
                         const Tensor& bias, double eps) {
  const Norm norm = layer_norm_of(x, shape, weight, bias);
  return forward(norm, x, norm.standardize(widened(x), eps), weight, bias);
}

Three layer_norm_backward(const Tensor& g, const Tensor& x, const Dims& shape, const Tensor& mean,
                          const Tensor& scale, const Tensor& weight, const Tensor& bias,
                          const Dims& wanted) {
  const Norm norm = layer_norm_of(x, shape, weight, bias);
  return backward(norm, g, x, norm.standardize_by(widened(x), mean, scale), weight,
                  weight.defined() ? weight : bias, wanted);
}

Norm group_norm_of(const Tensor& x, const Tensor& weight, const Tensor& bias, int64_t samples,
                   int64_t channels, int64_t places, int64_t groups) {
  require_channels(x, {weight, bias});
  require(x.size(0) == samples && x.size(1) == channels &&
          x.numel() == samples * channels * places && groups > 0 && channels % groups == 0);
  return Norm::group(x.sizes(), groups);
}

Three group_norm_forward(const Tensor& x, const Tensor& weight, const Tensor& bias, int64_t samples,
                         int64_t channels, int64_t places, int64_t groups, double eps) {
  const Norm norm = group_norm_of(x, weight, bias, samples, channels, places, groups);
  const auto [y, mean, scale] = forward(norm, x, norm.standardize(widened(x), eps), weight, bias);
  return {y, mean.squeeze(2), scale.squeeze(2)};
}

Three group_norm_backward(const Tensor& g, const Tensor& x, const Tensor& mean, const Tensor& scale,
                          const Tensor& weight, int64_t samples, int64_t channels, int64_t places,
                          int64_t groups, const Dims& wanted) {
  const Norm norm = group_norm_of(x, weight, {}, samples, channels, places, groups);
  return backward(norm, g, x, norm.standardize_by(widened(x), mean, scale), weight, weight, wanted);
}

Three batch_norm_forward(const Tensor& x, const Tensor& weight, const Tensor& bias,
                         const Tensor& running_mean, const Tensor& running_var, bool training,
                         double momentum, double eps) {
  require_channels(x, {weight, bias, running_mean, running_var});
  require(running_mean.defined() == running_var.defined() &&
          (training ? x.numel() > 0 : running_mean.defined()));
  const Norm norm = Norm::batch(x.sizes());
  if (!training) {
    const Tensor y = norm.standardize_by_running(widened(x), running_mean, running_var, eps).values;
    return {norm.affine(y, weight, bias).to(x.dtype()), zeros(0, y.dtype()), zeros(0, y.dtype())};
  }
  const Standardized input = norm.standardize(widened(x), eps);
  const auto [y, mean, scale] = forward(norm, x, input, weight, bias);
  if (running_mean.defined()) norm.update_running(running_mean, running_var, input, momentum);
  return {y, mean.flatten(), scale.flatten()};
}

Three batch_norm_backward(const Tensor& g, const Tensor& x, const Tensor& weight,
                          const Tensor& running_mean, const Tensor& running_var, const Tensor& mean,
                          const Tensor& scale, bool training, double eps, const Dims& wanted) {
  require_channels(x, {weight});
  const Norm norm = Norm::batch(x.sizes());
  const Standardized input =
      training ? norm.standardize_by(widened(x), mean, scale)
               : norm.standardize_by_running(widened(x), running_mean, running_var, eps);
  return backward(norm, g, x, input, weight, weight, wanted,
                  training ? Statistics::OfInput : Statistics::Running);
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
