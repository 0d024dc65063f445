#pragma once

#include <string_view>

#include "tarry/tensor.h"

namespace tarry::lazy {

/// How many elements go into each result of a reduction over `dims`.
int64_t count_of(std::string_view caller, const Tensor& x, const Dims& dims);

/// Both are float64, which holds the square of any narrower float.
struct Moments {
  Tensor variance;
  /// It keeps the reduced axes, whatever `keepdim` is.
  Tensor mean;
};

/// The squared deviations are divided by their count less `correction`. No axes stand for all.
Moments moments(std::string_view caller, const Tensor& x, const Dims& dims, double correction,
                bool keepdim);

}  // namespace tarry::lazy
