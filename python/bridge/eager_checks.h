#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

// PyTorch's kernels refuse calls that Tarry could compute, by rules that differ from one operator
// and release to the next. These checks find the calls that are in doubt, and ask the CPU's kernel
// once for each kind. They throw its own error.

namespace tarry::python {

/// Throws if a tensor that the call writes overlaps another argument in a way that PyTorch refuses.
void check_overlap(const c10::OperatorHandle& op, c10::ArrayRef<c10::IValue> values,
                   bool is_elementwise);

/// Throws if an elementwise operator does not take such dtypes and numbers. That does not depend on
/// the operands' sizes or values, so the CPU's kernel is tried on small stand-ins. The last `outs`
/// values are its `out` tensors.
void check_elementwise(const c10::OperatorHandle& op, c10::ArrayRef<c10::IValue> values,
                       size_t outs);

}  // namespace tarry::python
