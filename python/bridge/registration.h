#pragma once

#include <string>
#include <vector>

#include <torch/library.h>

// What the device gives PyTorch's dispatcher. A library's kernels stay for as long as it lives.

namespace tarry::python {

/// Allocation, views, copies and reads.
void register_memory_ops(torch::Library& aten);

/// Returns the names in the tables that this PyTorch does not have.
std::vector<std::string> register_lowerings(torch::Library& aten);

void register_autocast(torch::Library& aten);

/// For the device's autograd key.
void register_linear(torch::Library& aten);

}  // namespace tarry::python
