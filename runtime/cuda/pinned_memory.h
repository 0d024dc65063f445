#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "runtime/cuda/context.h"

namespace tarry::runtime::cuda {

/// Page-locked host memory, which every GPU can copy from while the host goes on. Freed blocks are
/// cached, since locking pages is slow and unlocking them waits for the GPU. The first caller's
/// context owns them all, and is kept until the process ends.
std::shared_ptr<std::byte> allocate_page_locked(const Context& context, int64_t bytes);

}  // namespace tarry::runtime::cuda
