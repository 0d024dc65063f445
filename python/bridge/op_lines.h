#pragma once

#include "lazy/recording/op_lines.h"

namespace tarry::python {

/// Whether TARRY_DEVICE names a dry device. It starts nothing.
bool is_dry();

/// The line of Python that calls the op at hand. In a backward pass, it is the line whose gradient
/// that is. Call it with no lock of Tarry's held, since it takes Python's.
lazy::OpLine line_of_op();

}  // namespace tarry::python
