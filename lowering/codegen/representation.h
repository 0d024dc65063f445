#pragma once

#include "lowering/codegen/lane_builder.h"

// A dtype has one form in memory and one in registers. The 16-bit floats are held as float32 and
// the integers of under 32 bits as int32, always at a value that the dtype has. So no target needs
// arithmetic on them, and their sums run in the wider type.

namespace tarry::lowering {

mlir::Type stored_type(mlir::Type element);
mlir::Type held_type(mlir::Type element);

mlir::Value from_stored(LaneBuilder& b, mlir::Value stored, mlir::Type element);
mlir::Value to_stored(LaneBuilder& b, mlir::Value held, mlir::Type element);

/// The value of the dtype that a result in its held type rounds or wraps to.
mlir::Value narrowed(LaneBuilder& b, mlir::Value held, mlir::Type element);

}  // namespace tarry::lowering
