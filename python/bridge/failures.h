#pragma once

#include <torch/csrc/utils/pybind.h>

namespace tarry::python {

/// What the package needs to keep PyTorch's own state in step with work that was dropped.
void define_failures(pybind11::module_& module);

}  // namespace tarry::python
