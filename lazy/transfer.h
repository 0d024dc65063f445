#pragma once

#include <cstddef>
#include <source_location>
#include <vector>

#include "lazy/tensor_impl.h"
#include "runtime/buffer.h"

namespace tarry::lazy {

/// A tensor's bytes in row-major order. It is a read, by the user's `call`.
std::vector<std::byte> elements_of(const Tensor& tensor, const char* call,
                                   const std::source_location& where);

/// The buffer of a tensor that is not empty, once its elements are in it. It is a read too.
runtime::BufferRef ready_buffer(const Tensor& tensor, const char* call,
                                const std::source_location& where);

}  // namespace tarry::lazy
