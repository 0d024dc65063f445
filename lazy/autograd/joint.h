#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "lazy/autograd/node.h"

namespace tarry::lazy {

/// From one gradient for each output, one for each input. An absent one is undefined.
using JointRule = std::function<std::vector<Tensor>(const std::vector<Tensor>& output_gradients)>;

/// New handles to `outputs`, with one history between them.
std::vector<Tensor> with_history(std::string_view caller, std::vector<Tensor> outputs,
                                 const std::vector<Tensor>& inputs, JointRule rule,
                                 bool has_hidden_inputs = false);

/// An undefined tensor stays undefined.
std::vector<Saved> save_all(const std::vector<Tensor>& tensors);
std::vector<Tensor> get_all(std::string_view caller, const std::vector<Saved>& saved);

}  // namespace tarry::lazy
