#pragma once

#include <optional>
#include <string_view>

#include "tarry/tensor.h"

// The mathematics of layer, group and batch norm, for the C++ ops and for PyTorch's. A Norm
// neither checks its arguments nor widens 16-bit floats.

namespace tarry::lazy {

/// A norm's parameters are all of the input's dtype, or all float32 beside a 16-bit input.
class ParameterDtypes {
 public:
  explicit ParameterDtypes(Dtype input) : input_(input) {}

  /// Whether the next parameter keeps that rule.
  bool admit(Dtype dtype);
  Dtype first() const { return first_.value_or(input_); }

 private:
  Dtype input_;
  std::optional<Dtype> first_;
};

struct Standardized {
  /// In the input's shape, with zero mean and unit variance.
  Tensor values;
  /// The statistics have size one along the axes that they are taken over.
  Tensor mean;
  Tensor variance;
  /// The reciprocal of the standard deviation.
  Tensor scale;
};

/// A norm standardizes its input, and then applies a weight and a bias, either of which may be
/// undefined. The three kinds differ only in which elements share statistics and parameters.
class Norm {
 public:
  /// The statistics and the parameters cover the last `rank` axes.
  static Norm layer(const Dims& sizes, size_t rank);
  static Norm group(const Dims& sizes, int64_t groups);
  static Norm batch(const Dims& sizes);

  std::string_view name() const { return name_; }

  Standardized standardize(const Tensor& x, double eps) const;
  /// Uses statistics that are known already, in any shape. It leaves the variance undefined.
  Standardized standardize_by(const Tensor& x, const Tensor& mean, const Tensor& scale) const;
  Standardized standardize_by_running(const Tensor& x, const Tensor& running_mean,
                                      const Tensor& running_var, double eps) const;
  Tensor affine(Tensor values, const Tensor& weight, const Tensor& bias) const;

  /// Moves the running statistics, in place, towards those of a batch.
  void update_running(const Tensor& running_mean, const Tensor& running_var,
                      const Standardized& batch, double momentum) const;

  // In these, `g` is the gradient of the result of affine().
  Tensor input_gradient(const Tensor& g, const Standardized& input, const Tensor& weight) const;
  /// For running statistics, which do not depend on the input.
  Tensor input_gradient_by_running(const Tensor& g, const Standardized& input,
                                   const Tensor& weight) const;
  Tensor weight_gradient(const Tensor& g, const Standardized& input) const;
  Tensor bias_gradient(const Tensor& g) const;

  /// The input less its mean, which has the same result and the same derivatives as the input.
  Tensor centered(const Standardized& input) const;

 private:
  Norm(std::string_view name, const Dims& sizes) : name_(name), sizes_(sizes), grouped_(sizes) {}

  std::string_view name_;
  Dims sizes_;
  /// The shape that the input is seen in while its statistics are taken over `statistic_axes_`.
  Dims grouped_;
  Dims statistic_axes_;
  /// The shape in which a parameter broadcasts against the input, along `broadcast_axes_`.
  Dims parameter_shape_;
  Dims broadcast_axes_;
  /// Whether the mean is taken in float64, so that equal elements come out as zeros. They do in
  /// PyTorch's layer and group norm, and not in its batch norm.
  bool has_exact_mean_ = true;
  /// Whether both statistics are summed at once, about the mean of the first samples.
  bool guesses_mean_ = false;
};

}  // namespace tarry::lazy
