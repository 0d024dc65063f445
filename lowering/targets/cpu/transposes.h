#pragma once

#include "lowering/codegen/lane_builder.h"

namespace tarry::lowering::cpu {

/// Turns as many vectors as each has lanes into their transpose.
void transpose(LaneBuilder& b, llvm::MutableArrayRef<mlir::Value> rows);

}  // namespace tarry::lowering::cpu
