#pragma once

#include <torch/library.h>

#include "python/bridge/lowered_kernel.h"

namespace tarry::python {

/// The kernel as the dispatcher takes it. To box a call's arguments is to allocate a stack, and to
/// take the GIL for each tensor that only Python held. So the commonest signatures are unboxed.
torch::CppFunction dispatchable(const LoweredKernel& kernel);

}  // namespace tarry::python
