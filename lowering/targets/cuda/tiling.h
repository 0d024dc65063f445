#pragma once

#include <cstdint>

#include "lowering/codegen/kernel_plan.h"

// What follows from a kernel's #tarry.tiling, for whoever chooses, emits or launches it.

namespace tarry::lowering::cuda {

/// A larger block would leave each thread too few registers.
constexpr int64_t kMaxBlockThreads = 512;

/// The side of the square that a block transposes.
inline constexpr int kTileSide = 32;

/// The loads that go through shared memory when `across` is tiled against `axis`.
llvm::SmallVector<ir::LoadOp> crosswise_loads(mlir::Block& body, int64_t axis, int64_t across);

/// The sequential axes or the parallel ones, starting with that along which neighbours differ. A
/// strip is neither.
llvm::SmallVector<size_t> fastest_first(const KernelPlan& plan, size_t axis, bool sequential);

/// Whether the lanes need not divide the extent of `axis`. A row then ends in a *tail* of single
/// elements, one for each of the first members of its group.
bool may_have_tail(const KernelPlan& plan, size_t axis);

/// That saves a sweep. It is possible unless the stores need what the pass finds.
bool stores_in_last_pass(const KernelPlan& plan);

/// The streams that a block may keep in shared memory: plain runs of a row that is its own.
llvm::SmallVector<ir::LoadOp> own_rows(const KernelPlan& plan, size_t axis);
/// The bytes that it sets aside for one of them.
int64_t staged_bytes(ir::LoadOp row, int64_t length);

/// A piece is what one block does at once: a tile, or an item for each group.
int64_t piece_count(const KernelPlan& plan, llvm::ArrayRef<int64_t> extents);

}  // namespace tarry::lowering::cuda
