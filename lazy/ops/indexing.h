#pragma once

#include <string_view>

#include "lazy/recording/data_checks.h"
#include "lazy/recording/primitives.h"

// The indexed primitives, with their gradients.

namespace tarry::lazy {

Tensor gather_along(std::string_view caller, const Tensor& source, const Tensor& index,
                    size_t axis);
/// `op` is Scatter or ScatterAdd.
Tensor scatter_along(std::string_view caller, graph::Op op, const Tensor& base, const Tensor& index,
                     const Tensor& values, size_t axis);

/// Both of those take their indices on trust. This checks a user's list of them for an axis of
/// `sizes`, and then spreads it.
Tensor checked_list(const Caller& caller, const Tensor& index, const Dims& sizes, size_t axis);

/// A list of indices, repeated along every other axis of `sizes`.
Tensor spread(std::string_view caller, const Tensor& index, Dims sizes, size_t axis);

}  // namespace tarry::lazy
