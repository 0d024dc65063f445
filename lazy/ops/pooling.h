#pragma once

#include <optional>
#include <tuple>

#include "lazy/ops/windows.h"

// The mathematics of pooling, for the C++ ops and for PyTorch's. `x` is [samples, channels, ...].

namespace tarry::lazy {

/// The greatest element of each window, and its index in the flattened image.
std::tuple<Tensor, Tensor> max_pool_with_indices(const Pooling& pooling, const Tensor& x);

/// The gradient of an `x` of those sizes, from the gradient `g` of those elements and their
/// `indices`.
Tensor max_pool_gradient(const Pooling& pooling, const Tensor& g, const Dims& sizes,
                         const Tensor& indices);

enum class Padding : bool { Ignored, Counted };

/// The sum of each window over a fixed `divisor`.
Tensor average_pool(const Pooling& pooling, const Tensor& x, int64_t divisor);
/// The sum of each window over the number of its elements that lie in the image, or in the image
/// with its padding.
Tensor average_pool(const Pooling& pooling, const Tensor& x, Padding padding);

}  // namespace tarry::lazy
