#pragma once

#include <torch/csrc/utils/pybind.h>

namespace tarry::python {

/// Undoes on the host the transactions of this thread that a cut has dropped, and forgets those
/// that have run. Within a transaction it waits for the end. It needs the GIL.
void settle_transactions();

/// For a tensor that is about to be given another storage, which a step may have to give back.
void before_rebinding(const at::Tensor& tensor);

void define_transactions(py::module_& module);

}  // namespace tarry::python
