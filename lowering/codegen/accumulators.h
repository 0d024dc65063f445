#pragma once

#include "lowering/codegen/control_flow.h"
#include "mlir_dialect/ops.h"

namespace tarry::lowering {

/// What the loops of one pass carry: a total for each of its accumulations.
///
/// The error of a chain of additions grows with its length, and where the terms are alike it does
/// not average out. So a long sum of floats is taken in blocks, whose results are added in float64:
///
///   total = 0.0
///   for each block of kLongestChain steps:
///     partial = 0.0f
///     for each step of the block:  partial += term
///     total += partial
///
/// A sum of one block has the same bits either way, so a length may be a constant or an argument.
class Accumulators {
 public:
  static constexpr int64_t kLongestChain = 16;

  /// Emits a loop from `begin` to `end`, and returns what it carries.
  using Loop = llvm::function_ref<Carried(mlir::Value begin, mlir::Value end, Carried)>;

  /// For a loop that only stores.
  explicit Accumulators(LaneBuilder& builder) : b_(builder) {}
  /// A pass `is_short` if it is unrolled, or one loop that is known to fit in a block.
  Accumulators(LaneBuilder& builder, llvm::ArrayRef<ir::AccumulateOp> pass, int lanes,
               bool is_short);

  Carried start() const;
  /// Runs the innermost loop, which carries values of the accumulations' own types.
  Carried over(mlir::Value begin, mlir::Value end, int64_t step, Carried totals, Loop loop) const;
  /// The totals in those types.
  Carried finish(Carried totals) const;

 private:
  LaneBuilder& b_;
  Carried neutrals_;
  /// The numbers of the accumulations that are taken in blocks.
  llvm::SmallVector<size_t, 2> blocked_;
};

}  // namespace tarry::lowering
