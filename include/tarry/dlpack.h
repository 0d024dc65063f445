#pragma once

#include <source_location>

#include "tarry/export.h"
#include "tarry/tensor.h"

/// <dlpack/dlpack.h> defines these, the second since DLPack 1.0.
struct DLManagedTensor;
struct DLManagedTensorVersioned;

namespace tarry {

/// Lends the tensor's memory, once its elements are there. It is a read. Until the result's deleter
/// is called that memory is never donated or reused: an update in place moves the tensor to other
/// memory, and leaves this as it was. `data` is aligned to 256 bytes, and the first element is
/// `byte_offset` past it.
TARRY_API DLManagedTensor* to_dlpack(const Tensor& tensor,
                                     std::source_location where = std::source_location::current());

/// The same in DLPack 1.0's form, which says that the memory is read-only.
TARRY_API DLManagedTensorVersioned* to_dlpack_versioned(
    const Tensor& tensor, std::source_location where = std::source_location::current());

/// A copy of the elements, on their own device. The work that writes them must have ended. It calls
/// the deleter, unless it throws.
TARRY_API Tensor from_dlpack(DLManagedTensor* source);

/// The same for any version 1.x. A read-only source will do, since it is only read. This calls the
/// deleter even if it throws, as DLPack requires for a version that is refused.
TARRY_API Tensor from_dlpack_versioned(DLManagedTensorVersioned* source);

}  // namespace tarry
