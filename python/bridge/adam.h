#pragma once

#include <torch/csrc/utils/pybind.h>

// The two parts of a step of `torch.optim`'s Adam or AdamW, for one group of plain tensors on this
// device. Both take PyTorch's six lists: the parameters, their gradients, means, squares and
// greatest squares, and the counts of their steps. Where either returns false, it has changed no
// value.

namespace tarry::python {

/// Fills the lists, provided that each parameter with a gradient has its state.
bool list_for_adam(py::handle group, py::handle state, const py::tuple& lists);

bool step_adam(const py::tuple& lists, const py::dict& options);

}  // namespace tarry::python
