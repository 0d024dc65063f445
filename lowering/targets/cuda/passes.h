#pragma once

#include <vector>

#include <mlir/Dialect/Func/IR/FuncOps.h>
#include <mlir/IR/BuiltinOps.h>

#include "lowering/backend.h"
#include "mlir_dialect/access.h"

// What only a GPU's pipeline does. backend.cc gives the order of the stages on graphs.

namespace tarry::lowering {
struct KernelKey;
}  // namespace tarry::lowering

namespace tarry::lowering::cuda {

/// The most elements that one accumulation should take, so that there are blocks to fill the chip.
int64_t longest_run(ir::Space space);

/// Whether a scatter runs by sorting its index, and not in a fusion.
bool sorts_scatter(ir::Space space);

/// Replaces each sort, each scan and each such scatter by calls of the kernels in custom/kernels.h.
mlir::LogicalResult call_custom_kernels(mlir::func::FuncOp function);
bool needs_custom_kernels(mlir::ModuleOp module);

/// Turns those calls into launches of distinct kernels, and appends the kernels' keys.
void outline_custom_kernels(mlir::ModuleOp module, std::vector<KernelKey>& keys);

/// Lets a kernel of rows start the column sums that would read its operands again.
mlir::LogicalResult join_column_sums(mlir::func::FuncOp function);

/// Gives each fusion its tiling, while its sizes and offsets are still known.
mlir::LogicalResult tile(mlir::func::FuncOp function, const Backend& backend);

/// Brings independent launches of one kernel together, and marks them to run as one grid.
mlir::LogicalResult batch_launches(mlir::func::FuncOp function);

/// Replaces each kernel by a function of the same name that follows executable/gpu_abi.h.
mlir::LogicalResult emit_kernels(mlir::ModuleOp module);

/// Replaces the transcendental functions by calls into libdevice.
mlir::LogicalResult call_libdevice(mlir::ModuleOp module);

}  // namespace tarry::lowering::cuda
