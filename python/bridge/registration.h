#pragma once

#include <torch/library.h>

// What the device gives PyTorch's dispatcher. A library's kernels stay for as long as it lives.

namespace tarry::python {

/// Allocation, views, copies and reads.
void register_memory_ops(torch::Library& aten);

/// For the device's key of nested tensors.
void register_nested_tensors(torch::Library& aten);

/// Throws if a table names an operator that PyTorch does not have.
void register_lowerings(torch::Library& aten);

void register_autocast(torch::Library& aten);

/// For the device's autograd key.
void register_linear(torch::Library& aten);

/// For the device's key and for its autograd key, as a composite kernel serves both.
void register_restrided_composites(torch::Library& aten);

}  // namespace tarry::python
