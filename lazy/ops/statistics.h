#pragma once

#include <string_view>

#include "tarry/tensor.h"

namespace tarry::lazy {

struct Moments {
  Tensor variance;
  /// It keeps the reduced axes, whatever `keepdim` is.
  Tensor mean;
};

/// The squared deviations are divided by their count less `correction`. No axes stand for all.
Moments moments(std::string_view caller, const Tensor& x, const Dims& dims, double correction,
                bool keepdim);

}  // namespace tarry::lazy
