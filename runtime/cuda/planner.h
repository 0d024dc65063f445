#pragma once

#include <span>

#include "runtime/cuda/thunk.h"

namespace tarry::runtime::cuda {

/// Plans the thunks that are not yet planned, on several threads. It tries them all before it
/// throws, so that one more compile avoids every call that is declined.
void plan_all(std::span<Thunk* const> thunks, const Context& context);

}  // namespace tarry::runtime::cuda
