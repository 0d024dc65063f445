#pragma once

#include <mlir/Dialect/Func/IR/FuncOps.h>
#include <mlir/IR/OwningOpRef.h>

#include "executable/footprint.h"

namespace tarry::lowering::remat {

/// The bytes of the new outputs of a function whose buffers are assigned.
int64_t output_bytes_of(mlir::func::FuncOp function);
/// Those and its arena's.
int64_t footprint_of(mlir::func::FuncOp function);

/// A changed copy of a function, with its buffers assigned.
struct Trial {
  mlir::OwningOpRef<mlir::func::FuncOp> function;
  int64_t footprint = kBoundlessRoom;

  static Trial of(mlir::func::FuncOp original, llvm::function_ref<void(mlir::func::FuncOp)> change);

  /// Moves the copy's steps and buffers into `original`.
  void replace(mlir::func::FuncOp original);
};

}  // namespace tarry::lowering::remat
