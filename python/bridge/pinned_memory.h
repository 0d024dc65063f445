#pragma once

#include <cstddef>
#include <memory>

#include <c10/core/Allocator.h>

// PyTorch's pinned memory comes from the device's runtime, which page-locks it for a GPU.

namespace tarry::python {

c10::Allocator* pinned_allocator();
/// The pinned block that starts at `start`, as a storage does. Null if there is none.
std::shared_ptr<const std::byte> pinned_block(const void* start);
inline bool is_pinned(const void* start) { return pinned_block(start) != nullptr; }

}  // namespace tarry::python
