#pragma once

#include <functional>
#include <vector>

#include "tarry/tensor.h"

namespace tarry::lazy {

/// The places of some tensors, from the last to the first, in groups of one dtype and of about that
/// many bytes.
std::vector<std::vector<size_t>> buckets_of(const std::vector<Tensor>& tensors, int64_t bytes);

/// Calls `send` on each bucket as one tensor, and puts the results back in place.
void in_buckets(const std::vector<Tensor>& tensors, int64_t bytes,
                const std::function<void(const Tensor&)>& send);

}  // namespace tarry::lazy
