#pragma once

#include <span>
#include <vector>

#include "lazy/recording/tensor_impl.h"

namespace tarry::lazy {

struct Pass {
  bool retain_graph = false;
  /// The gradients get a history of their own.
  bool create_graph = false;
};

/// A gradient whose first step failed is absent again, as it was before that step.
Tensor gradient_of(const TensorImpl& leaf);

/// Records the backward pass from each of `outputs` that has a history and is given a gradient.
void run_backward(std::span<const Tensor> outputs, std::span<const Tensor> gradients, Pass pass);

/// The same, but only as far as `inputs`, which are not views. It changes no leaf, and returns
/// their gradients. One that no path reaches is undefined.
std::vector<Tensor> gradients_for(std::span<const Tensor> inputs, std::span<const Tensor> outputs,
                                  std::span<const Tensor> gradients, Pass pass);

}  // namespace tarry::lazy
