#pragma once

#include <cstdint>

#include "tarry/tensor.h"

// An input is [samples, channels, ...], with one to three more axes. A list of sizes has one for
// each of those, or one for all of them.

namespace tarry {

struct ConvOptions {
  Dims stride = 1;
  Dims padding = 0;
  Dims dilation = 1;
  int64_t groups = 1;
};

/// The weight is [out channels, in channels / groups, ...].
TARRY_API Tensor conv(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
                      const ConvOptions& options = {});

struct ConvTransposeOptions {
  Dims stride = 1;
  Dims padding = 0;
  Dims output_padding = 0;
  Dims dilation = 1;
  int64_t groups = 1;
};

/// The weight is [in channels, out channels / groups, ...].
TARRY_API Tensor conv_transpose(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
                                const ConvTransposeOptions& options = {});

struct PoolOptions {
  /// If empty, the size of the window.
  Dims stride;
  Dims padding = 0;
};

TARRY_API Tensor max_pool(const Tensor& x, const Dims& window, const PoolOptions& options = {});
/// The padding counts, as zeros.
TARRY_API Tensor avg_pool(const Tensor& x, const Dims& window, const PoolOptions& options = {});

}  // namespace tarry
