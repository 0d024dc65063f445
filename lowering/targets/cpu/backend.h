#pragma once

#include <memory>

#include "lowering/backend.h"

namespace tarry::lowering::cpu {

std::shared_ptr<const Backend> make_backend(Target target, ThunkQuery thunks);

}  // namespace tarry::lowering::cpu
