#pragma once

#include <cstdint>

#include "executable/microkernels.h"
#include "lowering/codegen/kernel_plan.h"

namespace tarry::lowering::cpu {

/// How a kernel's iterations map to vectors, and to the pieces that threads share out.
///
/// Lanes run along the last axis. A piece is one index of each parallel axis, but a whole block of
/// the last axis if that is parallel. Where loads run along another axis, `across`, a piece has a
/// vector's worth of that too, and first transposes them into a buffer.
struct Tiling {
  /// Zero for scalar code.
  int lanes = 0;
  /// Zero if the last axis is sequential.
  int64_t block = 0;
  /// What whole vectors leave of the last axis, if that is known, and the lanes that take it at a
  /// time.
  std::optional<int> tail;
  int tail_lanes = 0;

  std::optional<size_t> across;
  /// How many indices of it a piece has.
  int side = 0;
  /// The length of a row of the buffer: a block, or all of a sequential axis.
  int64_t transposed = 0;
  llvm::SmallVector<ir::LoadOp, 2> crosswise;

  Tiling(const KernelPlan& plan, const microkernels::VectorUnit& unit);

  int64_t pieces(const KernelPlan& plan, llvm::ArrayRef<int64_t> extents) const;
};

/// The loads of a kernel that are worth transposing, if its lanes run along `axis`,
/// and the axis that they run along.
std::pair<llvm::SmallVector<ir::LoadOp, 2>, size_t> crosswise_loads(const KernelPlan& plan,
                                                                    size_t axis);

/// The most elements that one accumulation should take in a row.
int64_t longest_run(ir::Space space);

}  // namespace tarry::lowering::cpu
