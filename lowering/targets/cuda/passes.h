#pragma once

#include <mlir/Dialect/Func/IR/FuncOps.h>
#include <mlir/IR/BuiltinOps.h>

#include "mlir_dialect/access.h"

// What only a GPU's pipeline does. backend.cc gives the order of the stages on graphs.

namespace tarry::lowering::cuda {

/// The most elements that one accumulation should take, so that there are blocks to fill the chip.
int64_t longest_run(ir::Space space);

/// Gives each fusion its tiling, while its sizes and offsets are still known.
mlir::LogicalResult tile(mlir::func::FuncOp function);

/// Brings independent launches of one kernel together, and marks them to run as one grid.
mlir::LogicalResult batch_launches(mlir::func::FuncOp function);

/// Replaces each kernel by a function of the same name that follows executable/gpu_abi.h.
mlir::LogicalResult emit_kernels(mlir::ModuleOp module);

/// Replaces the transcendental functions by calls into libdevice.
mlir::LogicalResult call_libdevice(mlir::ModuleOp module);

}  // namespace tarry::lowering::cuda
