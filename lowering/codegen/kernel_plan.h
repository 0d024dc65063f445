#pragma once

#include <bitset>
#include <optional>
#include <vector>

#include <llvm/ADT/DenseMap.h>

#include "mlir_dialect/ops.h"

namespace tarry::lowering {

using Axes = std::bitset<Dims::kMaxRank>;

/// In scalar operations, roughly.
int64_t cost_of(mlir::Operation& op);
inline constexpr int64_t kCostOfFunction = 12;
inline constexpr int64_t kCostOfRandomBits = 100;

/// What any loop around a kernel's body must know about it.
///
/// For each index of the parallel axes, the loop must run:
///
///   for each pass:  over the sequential axes, accumulate     softmax: the maximum, then the sum
///   over the sequential axes, the iteration stores           the probabilities
///   once, the final stores                                   the log-sum-exp
///
/// With a strip, which only a GPU's kernels have, one thread does that for each index of it in
/// turn, and then the strip's stores.
///
/// A pass may compute again what it needs, from loads. No store comes before the last load of an
/// element, which is what lets a kernel run in place.
class KernelPlan {
 public:
  explicit KernelPlan(ir::KernelOp kernel)
      : KernelPlan(kernel, kernel.getExtents(), kernel.getSequential()) {}
  explicit KernelPlan(ir::FusionOp fusion)
      : KernelPlan(fusion, fusion.getExtents(), fusion.getSequential()) {}

  size_t rank() const { return extents.size(); }
  size_t last_axis() const { return rank() - 1; }

  /// The axes along which a value of the body can change.
  Axes varies(mlir::Value value) const { return facts_.lookup(value).varies; }
  /// Whether an access with those shifts looks up another place for each index of `axis`.
  bool is_indexed_along(size_t axis, mlir::ValueRange shifts) const;
  /// How many passes must have run before it is known.
  size_t passes_before(mlir::Value value) const { return facts_.lookup(value).passes; }

  mlir::Block& body;
  /// Each is a constant or ShapedType::kDynamic.
  llvm::ArrayRef<int64_t> extents;
  Axes sequential;
  std::vector<llvm::SmallVector<ir::AccumulateOp, 2>> passes;
  llvm::SmallVector<ir::StoreOp> iteration_stores;
  llvm::SmallVector<ir::StoreOp> final_stores;
  /// Each stores an accumulation across the strip.
  llvm::SmallVector<ir::StoreOp> strip_stores;
  std::optional<size_t> strip;
  /// Whether some store goes where an index says, so that two sequential iterations must not run
  /// together.
  bool scatters = false;
  /// Scalar operations in one iteration, roughly.
  int64_t cost = 0;
  /// The loads that move along the sequential axes.
  llvm::SmallVector<ir::LoadOp> streams;
  /// Null unless the target is a GPU.
  ir::TilingAttr tiling;

 private:
  struct Facts {
    Axes varies;
    size_t passes = 0;
  };

  KernelPlan(mlir::Operation* nest, llvm::ArrayRef<int64_t> extents, llvm::ArrayRef<int64_t> range);
  void add(mlir::Operation& op);

  llvm::DenseMap<mlir::Value, Facts> facts_;
};

template <typename Ops>
llvm::SmallVector<mlir::Operation*> operations(const Ops& ops) {
  return {ops.begin(), ops.end()};
}

}  // namespace tarry::lowering
