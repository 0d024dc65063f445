#pragma once

#include <mlir/Dialect/Func/IR/FuncOps.h>

namespace tarry::lowering::cpu {

/// Gives each fusion for its last axis, along which a vector's lanes run, the one that suits them.
mlir::LogicalResult order_axes(mlir::func::FuncOp function);

}  // namespace tarry::lowering::cpu
