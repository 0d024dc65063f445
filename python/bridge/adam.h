#pragma once

#include <vector>

#include <ATen/core/Tensor.h>

namespace tarry::python {

/// A whole step of `torch.optim`'s Adam or AdamW for one group, whose `steps` are on the host. If
/// it does not take these tensors, it returns false and has changed nothing.
bool step_adam(const std::vector<at::Tensor>& parameters, const std::vector<at::Tensor>& gradients,
               const std::vector<at::Tensor>& means, const std::vector<at::Tensor>& squares,
               const std::vector<at::Tensor>& steps, double lr, double beta1, double beta2,
               double eps, double weight_decay, bool decouples_decay);

}  // namespace tarry::python
