#include "lowering/targets/cpu/tiling.h"

#include <algorithm>

#include <llvm/Support/MathExtras.h>

#include "lowering/codegen/memory_access.h"

namespace tarry::lowering::cpu {
namespace {

/// Long enough to hide the decoding of a piece's indices, short enough to share work out evenly.
/// A strided access counts the elements that it skips, so that they are still in L1 when the next
/// piece reads them.
constexpr int64_t kElementwiseBlock = 2048;

/// The buffers of three transposed loads stay in L1. More loads take a quarter of this each.
constexpr int64_t kTransposedBlock = 256;

/// A reduction transposes whole rows, of at most this length in all. Their buffers stay in L2.
constexpr int64_t kTransposedRows = 4096;

/// The lanes of a reduction down columns. A shorter run of each row wastes what the processor
/// fetches ahead, which costs more than the registers that a wide body spills.
constexpr int kColumnLanes = 64;

/// A tail of unknown length may be most of a narrow row. It goes a cache line of floats at a time.
constexpr int kUnknownTailLanes = 16;

/// Whether an index sends each lane to a place of its own, which takes code for every lane.
bool looks_up_by_lane(const KernelPlan& plan) {
  const auto looks_up = [&](auto access) {
    return plan.is_indexed_along(plan.last_axis(), access.getShifts());
  };
  return llvm::any_of(plan.body.getOps<ir::LoadOp>(), looks_up) ||
         llvm::any_of(plan.body.getOps<ir::StoreOp>(), looks_up);
}

/// The bytes of the widest number that a lane holds. Any float is held in four or more.
int widest_value(const KernelPlan& plan) {
  int widest = 1;
  const auto add = [&](mlir::Type type) {
    widest = std::max({widest, ir::element_bytes(type), type.isInteger() ? 1 : 4});
  };
  for (auto store : plan.body.getOps<ir::StoreOp>()) add(store.getValue().getType());
  for (mlir::Operation& op : plan.body) {
    if (op.getNumResults() > 0 && plan.varies(op.getResult(0))[plan.last_axis()])
      add(op.getResult(0).getType());
  }
  return widest;
}

/// How many bytes a lane takes of a register. It is four, unless the kernel only maps runs of
/// narrower integers.
int lane_bytes(const KernelPlan& plan) {
  const size_t axis = plan.last_axis();
  const auto is_run = [&](auto access) {
    return llvm::is_contained({-1, 0, 1}, access.getStaticStrides()[axis]);
  };
  if (plan.sequential.any() || !llvm::all_of(plan.body.getOps<ir::LoadOp>(), is_run) ||
      !llvm::all_of(plan.body.getOps<ir::StoreOp>(), is_run))
    return 4;
  return std::min(widest_value(plan), 4);
}

/// The largest stride between neighbouring lanes in any access, as a power of two. From 16 floats
/// on, each lane has a cache line of its own, so a larger stride costs no more.
int spread_of_lanes(const KernelPlan& plan) {
  int64_t widest = 1;
  const auto add = [&](auto access) {
    const int64_t step = access.getStaticStrides()[plan.last_axis()];
    if (mlir::ShapedType::isStatic(step)) widest = std::max(widest, std::abs(step));
  };
  llvm::for_each(plan.body.getOps<ir::LoadOp>(), add);
  llvm::for_each(plan.body.getOps<ir::StoreOp>(), add);
  return static_cast<int>(llvm::PowerOf2Ceil(std::min<int64_t>(widest, 16)));
}

/// An accumulator is a chain of dependent additions, so several registers run side by side: as many
/// as the body leaves room for. A polynomial is such a chain too.
int registers_per_value(const KernelPlan& plan, int vector_lanes, int registers) {
  if (plan.sequential.none()) {
    if (plan.cost <= kCostOfFunction) return 1;
    // Numbers of 64 bits take two registers each, and narrow integers have no slow functions.
    if (registers < 32 || widest_value(plan) != 4 || plan.cost > kCostOfRandomBits) return 2;
    return plan.cost < 2 * kCostOfFunction ? 8 : 4;
  }
  if (plan.sequential[plan.last_axis()]) return plan.cost <= 24 ? 4 : 2;
  // A long body, or one with lookups, does not wait for its rows. More lanes would only spill.
  if (plan.cost > kCostOfRandomBits) return 2;
  const bool is_spread = looks_up_by_lane(plan) || spread_of_lanes(plan) > 1;
  return std::min(kColumnLanes / vector_lanes, 8) / (is_spread ? 2 : 1);
}

}  // namespace

std::pair<llvm::SmallVector<ir::LoadOp, 2>, size_t> crosswise_loads(const KernelPlan& plan,
                                                                    size_t axis) {
  constexpr size_t kMostLoads = 8;
  constexpr int64_t kShortestSide = 8;
  const auto is_long = [&](size_t each) {
    return mlir::ShapedType::isDynamic(plan.extents[each]) || plan.extents[each] >= kShortestSide;
  };
  if (!is_long(axis)) return {};
  size_t most_loads = kMostLoads;
  if (plan.sequential.any()) {
    if (plan.sequential != Axes().set(axis) || mlir::ShapedType::isDynamic(plan.extents[axis]))
      return {};
    most_loads = std::min<size_t>(kMostLoads, kTransposedRows / plan.extents[axis]);
  }
  for (size_t across = plan.rank(); across-- > 0;) {
    llvm::SmallVector<ir::LoadOp, 2> loads;
    for (auto load : plan.body.getOps<ir::LoadOp>()) {
      const bool is_crosswise = is_long(across) && load.getStaticStrides()[across] == 1 &&
                                !is_short_step(load.getStaticStrides()[axis]);
      if (is_crosswise && !load.getGuard() && !load.getType().isInteger(1) &&
          plan.passes_before(load) == 0 && loads.size() < most_loads)
        loads.push_back(load);
    }
    if (!loads.empty()) return {loads, across};
  }
  return {};
}

Tiling::Tiling(const KernelPlan& plan, const microkernels::VectorUnit& unit) {
  const int vector_lanes = static_cast<int>(unit.bytes / lane_bytes(plan));
  const bool along_rows = plan.sequential[plan.last_axis()];
  const int64_t extent = plan.extents.back();
  lanes = vector_lanes * registers_per_value(plan, vector_lanes, unit.registers);
  if (mlir::ShapedType::isStatic(extent)) {
    lanes = static_cast<int>(std::min<uint64_t>(lanes, llvm::PowerOf2Ceil(extent)));
  }
  // A scatter computes its lanes together, but has code to write each one.
  if (along_rows && plan.scatters) lanes = plan.passes.empty() ? std::min(lanes, vector_lanes) : 0;
  if (lanes <= 1) lanes = 0;
  if (!along_rows)
    block = plan.sequential.none() ? kElementwiseBlock / spread_of_lanes(plan) : std::max(lanes, 1);

  const auto [loads, axis] = crosswise_loads(plan, plan.last_axis());
  if (!loads.empty() && lanes > 0 && (along_rows || plan.passes.empty())) {
    across = axis;
    side = vector_lanes;
    crosswise = loads;
    if (!along_rows) block = loads.size() > 3 ? kTransposedBlock / 4 : kTransposedBlock;
    transposed = along_rows ? llvm::alignTo(extent, std::max(lanes, side)) : block;
  }
  // Only the last block may have a tail.
  if (block > 0) lanes = static_cast<int>(std::min<int64_t>(lanes, block));

  if (lanes == 0) {
    tail = 0;
  } else if (mlir::ShapedType::isStatic(extent)) {
    tail = static_cast<int>(extent % lanes);
  }
  tail_lanes =
      tail ? std::max<int>(llvm::PowerOf2Ceil(*tail), 2) : std::min(lanes, kUnknownTailLanes);
  // Along rows, the tail adds to the accumulators of the whole vectors.
  if (along_rows) tail_lanes = lanes;
}

int64_t Tiling::pieces(const KernelPlan& plan, llvm::ArrayRef<int64_t> extents) const {
  int64_t count = block > 0 ? llvm::divideCeilSigned(extents.back(), block) : 1;
  for (size_t axis = 0; axis < plan.last_axis(); ++axis) {
    if (!plan.sequential[axis])
      count *= axis == across ? llvm::divideCeilSigned(extents[axis], side) : extents[axis];
  }
  return count;
}

int64_t longest_run(ir::Space space) {
  // A row is spread over the lanes of a vector, and among many rows there is parallelism to spare.
  if (space.inner > 1) return 2048;
  return space.outer >= 16 ? 1 << 18 : 1 << 15;
}

}  // namespace tarry::lowering::cpu
