#pragma once

#include <functional>
#include <string>
#include <vector>

#include "tarry/tensor.h"

namespace tarry::test {

/// Ops to record, on inputs that are ready. It returns the tensors to keep.
struct KernelCase {
  std::string name;
  std::function<std::vector<Tensor>()> record;
};

/// Every kind of kernel, at sizes on both sides of each vector, block and thread boundary.
std::vector<KernelCase> kernel_cases();

}  // namespace tarry::test
