#pragma once

#include "tarry/tensor.h"

// Random floats, on the current device. Each function gives float64, with 53 random bits, if
// `dtype` is that. For any other it gives float32.

namespace tarry::lazy {

/// In [0, 1).
Tensor uniform(const Dims& shape, Dtype dtype);
Tensor normal(const Dims& shape, Dtype dtype);
/// With a rate of one. No draw is zero or infinite.
Tensor exponential(const Dims& shape, Dtype dtype);

}  // namespace tarry::lazy
