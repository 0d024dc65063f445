#pragma once

#include <ATen/core/Tensor.h>

// A complex tensor's storage holds real numbers, two for each element, and its ops are written in
// python/tarry/_decompositions/ as ops on those. Only its copies are here.

namespace tarry::python {

/// The numbers in its storage, before any lazy conjugation or negation. The parts of a complex
/// tensor lie along a new last axis.
at::Tensor stored_numbers(const at::Tensor& tensor);

/// A copy on the device, where a tensor may be complex, conjugated or negated. It returns false,
/// and does nothing, if their stored numbers are not computable.
bool copy_by_parts(const at::Tensor& source, const at::Tensor& target);

}  // namespace tarry::python
