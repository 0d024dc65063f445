#pragma once

#include <pybind11/pybind11.h>

namespace tarry::python {

/// Lets Python solve many systems of a few rows in elementwise ops, which fuse into one kernel.
/// Python would take longer to record those than the kernel takes to run.
void define_small_solves(pybind11::module_& module);

}  // namespace tarry::python
