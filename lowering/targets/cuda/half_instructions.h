#pragma once

#include "lowering/codegen/lane_builder.h"

namespace tarry::lowering::cuda {

extern const HalfInstructions kHalfInstructions;

}  // namespace tarry::lowering::cuda
