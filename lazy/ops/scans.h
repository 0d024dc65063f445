#pragma once

#include <tuple>

#include "tarry/tensor.h"

// The scans that Tensor lacks. They record no history.

namespace tarry::lazy {

/// No partial product overflows or underflows. Integers give int64.
Tensor running_products(const Tensor& x, int64_t dim);

Tensor running_log_sum_exps(const Tensor& x, int64_t dim);

/// The greatest or least element so far, and the last place where it was seen. A NaN beats all.
std::tuple<Tensor, Tensor> running_extremes(const Tensor& x, int64_t dim, bool greatest);

}  // namespace tarry::lazy
