#pragma once

#include <torch/csrc/utils/pybind.h>

namespace tarry::python {

/// Whether this process has used the device.
bool is_started();
/// Whether the next cut may drop work without saying so.
bool is_in_doubt();
/// Cuts what is in doubt.
void look_for_errors();

/// What the package needs to keep PyTorch's own state in step with work that was dropped.
void define_failures(pybind11::module_& module);

}  // namespace tarry::python
