#pragma once

#include <source_location>

#include "graph/export.h"
#include "lazy/tensor.h"

/// <dlpack/dlpack.h> defines it.
struct DLManagedTensor;

namespace tarry {

/// Lends the tensor's memory, once its elements are there. It is a read. Until the result's deleter
/// is called that memory is never donated or reused: an update in place moves the tensor to other
/// memory, and leaves this as it was.
TARRY_API DLManagedTensor* to_dlpack(const Tensor& tensor,
                                     std::source_location where = std::source_location::current());

/// A copy of the elements, on their own device. The work that writes them must have ended. It calls
/// the deleter, unless it throws.
TARRY_API Tensor from_dlpack(DLManagedTensor* source);

}  // namespace tarry
