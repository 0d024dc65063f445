#include "lowering/targets/cuda/tiling.h"

namespace tarry::lowering::cuda {
namespace {

/// Four tiles of the widest dtype fit in the shared memory that a block gets without asking.
constexpr size_t kMaxTiles = 4;

}  // namespace

llvm::SmallVector<ir::LoadOp> crosswise_loads(mlir::Block& body, int64_t axis, int64_t across) {
  llvm::SmallVector<ir::LoadOp> loads;
  for (auto load : body.getOps<ir::LoadOp>()) {
    const llvm::ArrayRef<int64_t> strides = load.getStaticStrides();
    const bool crosswise = strides[across] == 1 && strides[axis] != 0 && strides[axis] != 1;
    if (crosswise && !load.getGuard() && loads.size() < kMaxTiles) loads.push_back(load);
  }
  return loads;
}

llvm::SmallVector<size_t> fastest_first(const KernelPlan& plan, size_t axis, bool sequential) {
  llvm::SmallVector<size_t> axes;
  for (size_t each = plan.rank(); each-- > 0;) {
    if (plan.sequential[each] != sequential) continue;
    axes.insert(each == axis ? axes.begin() : axes.end(), each);
  }
  return axes;
}

bool may_have_tail(const KernelPlan& plan, size_t axis) {
  return plan.sequential[axis] && plan.sequential.count() == 1 && !plan.scatters;
}

int64_t piece_count(const KernelPlan& plan, llvm::ArrayRef<int64_t> extents) {
  const ir::TilingAttr tiling = plan.tiling;
  int64_t count = 1;
  for (auto [axis, extent] : llvm::enumerate(extents)) {
    if (plan.sequential[axis]) continue;
    const bool fast = std::cmp_equal(axis, tiling.getAxis());
    if (tiling.transposes() && (fast || std::cmp_equal(axis, tiling.getAcross()))) {
      count *= llvm::divideCeilSigned(extent, kTileSide);
    } else {
      count *= fast ? extent / tiling.getLanes() : extent;
    }
  }
  if (tiling.transposes()) return count;
  return llvm::divideCeilSigned(count, tiling.getThreads() / tiling.getGroup());
}

}  // namespace tarry::lowering::cuda
