#pragma once

#include <cstdint>
#include <source_location>

#include "tarry/convolution.h"
#include "tarry/nn.h"

// Each starts with the weights that PyTorch's layer would, in distribution.

namespace tarry::nn {

struct LinearOptions {
  bool bias = true;
};

class TARRY_API Linear : public Module {
 public:
  Linear(int64_t in_features, int64_t out_features, const LinearOptions& options = {});

  Tensor forward(const Tensor& x) const;
  Tensor operator()(const Tensor& x) const { return forward(x); }

  /// [out_features, in_features]
  Tensor weight;
  Tensor bias;
};

struct LayerNormOptions {
  double eps = 1e-5;
};

class TARRY_API LayerNorm : public Module {
 public:
  explicit LayerNorm(const Dims& normalized_shape, const LayerNormOptions& options = {});

  Tensor forward(const Tensor& x) const;
  Tensor operator()(const Tensor& x) const { return forward(x); }

  Tensor weight;
  Tensor bias;

 private:
  LayerNormOptions options_;
};

class TARRY_API Embedding : public Module {
 public:
  Embedding(int64_t count, int64_t features);

  Tensor forward(const Tensor& indices,
                 std::source_location where = std::source_location::current()) const;
  Tensor operator()(const Tensor& indices,
                    std::source_location where = std::source_location::current()) const {
    return forward(indices, where);
  }

  Tensor weight;
};

class TARRY_API Dropout : public Module {
 public:
  explicit Dropout(double p = 0.5) : p_(p) {}

  Tensor forward(const Tensor& x) const;
  Tensor operator()(const Tensor& x) const { return forward(x); }

 private:
  double p_;
};

/// In as many dimensions as `window` has sizes.
class TARRY_API Conv : public Module {
 public:
  Conv(int64_t in_channels, int64_t out_channels, const Dims& window,
       const ConvOptions& options = {}, bool with_bias = true);

  Tensor forward(const Tensor& x) const { return conv(x, weight, bias, options_); }
  Tensor operator()(const Tensor& x) const { return forward(x); }

  Tensor weight;
  Tensor bias;

 private:
  ConvOptions options_;
};

struct BatchNormOptions {
  double eps = 1e-5;
  double momentum = 0.1;
};

/// For an input of [samples, channels, ...].
class TARRY_API BatchNorm : public Module {
 public:
  explicit BatchNorm(int64_t channels, const BatchNormOptions& options = {});

  Tensor forward(const Tensor& x) const;
  Tensor operator()(const Tensor& x) const { return forward(x); }

  Tensor weight;
  Tensor bias;
  Tensor running_mean;
  Tensor running_var;
  Tensor num_batches_tracked;

 private:
  BatchNormOptions options_;
};

}  // namespace tarry::nn
