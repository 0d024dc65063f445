#pragma once

#include <c10/core/Allocator.h>

// An upload is staged whatever its source, so pinned memory is the host's plain memory. But PyTorch
// checks that what it has pinned says so.

namespace tarry::python {

c10::Allocator* pinned_allocator();
/// For the start of a storage.
bool is_pinned(const void* block);

}  // namespace tarry::python
