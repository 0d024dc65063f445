#pragma once

#include <torch/csrc/utils/pybind.h>

namespace tarry::python {

/// What python/tarry/_replay.py needs to record a function of PyTorch's tensors once, with its
/// backward pass, and to replay both.
void define_replay(pybind11::module_& module);

}  // namespace tarry::python
