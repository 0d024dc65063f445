#pragma once

#include <torch/csrc/utils/pybind.h>

namespace tarry::python {

/// Undoes on the host the transactions of this thread that a cut has dropped, and forgets those
/// that have run. Within a transaction it waits for the end. It needs the GIL.
void settle_transactions();

void define_transactions(py::module_& module);

}  // namespace tarry::python
