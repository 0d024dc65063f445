#pragma once

#include <string_view>

#include "tarry/scalar.h"
#include "tarry/tensor.h"

// What becomes of a number that is given for a dtype which may not hold it.

namespace tarry::lazy {

/// Whether PyTorch would store `number` in `dtype` without reporting an overflow. It lets a
/// negative integer wrap into an unsigned dtype, and drops a fraction.
bool fits(Scalar number, Dtype dtype);
void check_fits(std::string_view caller, Scalar number, Dtype dtype);
/// `x`, provided that its elements fit. It records nothing if all of their dtype's values do.
Tensor checked_to_fit(std::string_view caller, const Tensor& x, Dtype dtype);

/// A tensor without axes. As an operand of arithmetic does, a number that does not fit wraps or
/// becomes infinite.
Tensor converted(Scalar number, Dtype dtype);

}  // namespace tarry::lazy
