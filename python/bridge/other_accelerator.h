#pragma once

#include <optional>
#include <vector>

#include <ATen/core/Tensor.h>

namespace tarry::python {

/// An accelerator other than this device that a backward pass from `roots` goes through.
std::optional<c10::Device> other_accelerator_behind(const std::vector<at::Tensor>& roots);

}  // namespace tarry::python
