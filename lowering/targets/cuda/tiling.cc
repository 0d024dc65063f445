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
    if (plan.sequential[each] != sequential || each == plan.strip) continue;
    axes.insert(each == axis ? axes.begin() : axes.end(), each);
  }
  return axes;
}

bool may_have_tail(const KernelPlan& plan, size_t axis) {
  return plan.sequential[axis] && plan.sequential.count() == 1 && !plan.scatters && !plan.strip;
}

bool stores_in_last_pass(const KernelPlan& plan) {
  const auto is_early = [&](mlir::Value value) {
    return plan.passes_before(value) < plan.passes.size();
  };
  return !plan.passes.empty() && !plan.scatters &&
         llvm::all_of(plan.iteration_stores, [&](ir::StoreOp store) {
           return llvm::all_of(store->getOperands(), is_early);
         });
}

llvm::SmallVector<ir::LoadOp> own_rows(const KernelPlan& plan, size_t axis) {
  return llvm::filter_to_vector(plan.streams, [&](ir::LoadOp load) {
    const bool is_shared = plan.rank() > 1 && (plan.varies(load) & ~plan.sequential).none();
    const auto is_fixed = [](mlir::Value shift) { return mlir::isa<mlir::BlockArgument>(shift); };
    return load.getStaticStrides()[axis] == 1 && !is_shared && !load.getGuard() &&
           llvm::all_of(load.getShifts(), is_fixed);
  });
}

int64_t staged_bytes(ir::LoadOp row, int64_t length) {
  constexpr int64_t kWidestVector = 64;
  return static_cast<int64_t>(
      llvm::alignTo(length * ir::element_bytes(row.getType()), kWidestVector));
}

int64_t piece_count(const KernelPlan& plan, llvm::ArrayRef<int64_t> extents) {
  const ir::TilingAttr tiling = plan.tiling;
  int64_t count = 1;
  for (auto [axis, extent] : llvm::enumerate(extents)) {
    if (plan.sequential[axis] || axis == plan.strip) continue;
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
