#pragma once

#include <cstdint>

#include "lowering/codegen/kernel_plan.h"

namespace tarry::lowering::cpu {

/// How a kernel's iterations map to vectors, and to the pieces that threads share out.
///
/// Lanes run along the last axis. A piece is one index of each parallel axis, but a whole block of
/// the last axis if that is parallel.
struct Tiling {
  /// Zero for scalar code.
  int lanes = 0;
  /// Zero if the last axis is sequential.
  int64_t block = 0;

  Tiling(const KernelPlan& plan, unsigned vector_bits);

  int64_t pieces(const KernelPlan& plan, llvm::ArrayRef<int64_t> extents) const;
};

/// The most elements that one accumulation should take in a row.
int64_t longest_run(ir::Space space);

}  // namespace tarry::lowering::cpu
