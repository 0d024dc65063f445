#pragma once

#include <cstddef>
#include <memory>
#include <source_location>
#include <span>
#include <vector>

#include "lazy/recording/tensor_impl.h"
#include "runtime/buffer.h"

namespace tarry::lazy {

/// A new tensor on the current device, from `elements` within a `pinned` block of its streams. They
/// must not change before the next read or synchronize().
Tensor upload_pinned(const graph::Type& type, const std::byte* elements,
                     const std::shared_ptr<const std::byte>& pinned);

/// A tensor's bytes in row-major order. It is a read, by the user's `call`.
std::vector<std::byte> elements_of(const Tensor& tensor, const char* call,
                                   const std::source_location& where);

/// Bytes of the storage of a tensor that is not empty, from `offset` on.
void read_storage(const Tensor& tensor, int64_t offset, std::span<std::byte> to, const char* call);

/// The buffer of a tensor that is not empty, once its elements are in it. It is a read too.
runtime::BufferRef ready_buffer(const Tensor& tensor, const char* call,
                                const std::source_location& where);

}  // namespace tarry::lazy
