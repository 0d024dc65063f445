#pragma once

#include "graph/op_table.h"
#include "lowering/codegen/lane_builder.h"

namespace tarry::lowering {

/// What each elementwise primitive means, in the arith and math dialects. The operands and `type`
/// are all scalars or all vectors of one length.
mlir::Value emit_elementwise(LaneBuilder& b, graph::Op op, mlir::Type type,
                             llvm::ArrayRef<mlir::Value> in);

}  // namespace tarry::lowering
