#pragma once

#include <optional>
#include <span>

#include <ATen/core/Tensor.h>

namespace tarry::python {

/// Called by the autograd node that is running, with a gradient for each of its edges. It gives
/// those of leaves straight to them, and leaves the rest in `gradients`.
///
/// PyTorch's engine would queue a task for each leaf, which takes longer than the replay of a small
/// model's backward pass. Where anything could tell, a leaf is left to the engine.
void deliver_to_leaves(std::span<std::optional<at::Tensor>> gradients);

}  // namespace tarry::python
