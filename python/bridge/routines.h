#pragma once

#include <pybind11/pybind11.h>

namespace tarry::python {

/// Lets Python record the routines of graph/routine.h, and gives the CPU's back end
/// the LAPACK and the FFT that PyTorch holds.
void define_routines(pybind11::module_& module);

}  // namespace tarry::python
