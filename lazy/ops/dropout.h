#pragma once

#include "tarry/creation.h"
#include "tarry/operators.h"

namespace tarry::lazy {

/// Dropout applies this to its input, and its gradient applies it to the output's gradient.
inline Tensor masked_and_scaled(const Tensor& x, const Tensor& kept, double scale) {
  return x * kept * scale;
}

struct Dropped {
  Tensor output;
  /// True at the elements that were not set to zero.
  Tensor kept;
};

/// Sets each element to zero with probability `p`, and scales the others to keep the mean.
inline Dropped drop_out(const Tensor& x, double p) {
  const Tensor kept = rand(x.sizes()) >= p;
  return {masked_and_scaled(x, kept, p == 1 ? 0 : 1 / (1 - p)), kept};
}

}  // namespace tarry::lazy
