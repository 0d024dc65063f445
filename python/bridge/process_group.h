#pragma once

#include <pybind11/pybind11.h>

namespace tarry::python {

/// Defines `make_backend`. Its result serves torch.distributed by recording the collectives.
void define_process_group(pybind11::module_& module);

}  // namespace tarry::python
