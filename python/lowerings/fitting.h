#pragma once

#include <bit>
#include <cmath>

#include "python/lowerings/lowering.h"

namespace tarry::python {

/// Whether PyTorch would store `number` in `dtype` without reporting an overflow. It lets a
/// negative number wrap into an unsigned dtype.
inline bool fits(Scalar number, Dtype dtype) {
  const auto real = number.to<double>();
  if (dtype == kBool || (dtype == kInt64 && number.dtype() != kFloat32)) return true;
  if (graph::is_float(dtype)) {
    return !std::isfinite(real) || std::isfinite(std::bit_cast<double>(
                                       graph::rounded(std::bit_cast<graph::Word>(real), dtype)));
  }
  const double half = std::ldexp(1, 8 * graph::info(dtype).bytes - 1);
  return dtype == kUInt8 ? std::abs(real) < 2 * half : real >= -half && real < half;
}

}  // namespace tarry::python
