#pragma once

#include <cstdint>

#include "tarry/tensor.h"

namespace tarry::lazy {

enum class ScatterReduction : uint8_t { Sum, Mean, Prod, Max, Min };

/// `base`, with each element that `index` names reduced together with the values that go there.
/// Without `includes_base`, the values alone are reduced. `values` has the shape of `index`, which
/// is not empty. A mean of integers rounds down. It records no history.
Tensor scatter_reduce(const Tensor& base, int64_t dim, const Tensor& index, const Tensor& values,
                      ScatterReduction reduction, bool includes_base);

}  // namespace tarry::lazy
