#pragma once

#include "tarry/tensor.h"

// Products of many factors, none of whose partial products overflows or underflows. They record no
// history.

namespace tarry::lazy {

/// The product of each row of a matrix of floats, as a column. A row must not be empty.
Tensor row_products(const Tensor& matrix);

/// Integers give int64.
Tensor running_products(const Tensor& x, int64_t dim);

}  // namespace tarry::lazy
