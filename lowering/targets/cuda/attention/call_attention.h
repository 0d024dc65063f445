#pragma once

#include <mlir/Dialect/Func/IR/FuncOps.h>

#include "lowering/backend.h"

namespace tarry::lowering::cuda {

/// Turns attention into the calls that graph/flash_attention.h defines, where a thunk takes them.
/// The primitive's backward form has neither the output nor the statistics, so it takes them from
/// an earlier forward call on equal operands, or else from one of its own.
mlir::LogicalResult call_attention(mlir::func::FuncOp function, const Backend& backend);

}  // namespace tarry::lowering::cuda
