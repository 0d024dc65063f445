#pragma once

#include <memory>

#include "lowering/backend.h"

namespace tarry::lowering::cuda {

std::shared_ptr<const Backend> make_backend(Target target, ThunkQuery thunks);

}  // namespace tarry::lowering::cuda
