#pragma once

#include <pybind11/pybind11.h>

namespace tarry::python {

/// Lets Python record all the steps of one direction of a layer of nn.LSTM, nn.GRU or nn.RNN in
/// one call, and their gradients in another.
void define_recurrence(pybind11::module_& module);

}  // namespace tarry::python
