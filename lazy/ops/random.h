#pragma once

#include "tarry/tensor.h"

// Random numbers, on the current device. A function that takes a dtype gives float64, with 53
// random bits, if it is that. For any other it gives float32.

namespace tarry::lazy {

/// Any int64 that is not negative.
Tensor random_naturals(const Dims& shape);
/// In [0, 1).
Tensor uniform(const Dims& shape, Dtype dtype);
Tensor normal(const Dims& shape, Dtype dtype);
/// With a rate of one. No draw is zero or infinite.
Tensor exponential(const Dims& shape, Dtype dtype);

}  // namespace tarry::lazy
