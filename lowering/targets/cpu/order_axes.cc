// A fusion's axes come in the order of its ops' elements. The last may be too short to fill a
// vector, as for three colours or two taps, or the stores may run along another.

#include "lowering/targets/cpu/order_axes.h"

#include <llvm/ADT/TypeSwitch.h>

#include "lowering/codegen/memory_access.h"
#include "lowering/targets/cpu/tiling.h"

namespace tarry::lowering::cpu {
namespace {

/// The choice is the same for every processor. Costs are in cycles, roughly.
constexpr int64_t kLanes = 16;
constexpr int64_t kCostOfPiece = 16;
constexpr int64_t kCostOfFold = 24;
constexpr int64_t kCostOfTranspose = 5;
constexpr int64_t kCostOfGather = 24;
constexpr int64_t kCostOfScatter = 40;
constexpr int64_t kCostOfLaneWritten = 2;
constexpr int64_t kLeastElements = 1 << 12;
constexpr double kLeastGain = 1.3;

/// For each element, if the lanes run along `axis`.
double cost_along(const KernelPlan& plan, size_t axis) {
  const int64_t extent = plan.extents[axis];
  int64_t each = plan.cost / 2;
  // Such lanes are written one by one, and are computed so too if the kernel also reduces.
  if (plan.sequential[axis] && plan.scatters)
    return static_cast<double>(each) / (plan.passes.empty() ? kLanes : 1) + kCostOfLaneWritten;

  // These are paid only for the lanes that are in use.
  int64_t lookups = 0;
  auto transposed = crosswise_loads(plan, axis).first;
  // A reduction cannot count on that, since a general kernel has no buffer for a row.
  if (plan.sequential.any()) transposed.clear();
  const auto add = [&](auto access, int64_t scattered) {
    const int64_t step = access.getStaticStrides()[axis];
    if (plan.is_indexed_along(axis, access.getShifts())) {
      lookups += scattered;
    } else {
      each += is_short_step(step) ? std::abs(step) * std::abs(step) : scattered;
    }
  };
  for (auto load : plan.body.getOps<ir::LoadOp>())
    add(load, llvm::is_contained(transposed, load) ? kCostOfTranspose : kCostOfGather);
  for (auto store : plan.body.getOps<ir::StoreOp>()) add(store, kCostOfScatter);
  const int64_t once = kCostOfPiece + (plan.sequential[axis] ? kCostOfFold : 0);
  return static_cast<double>(llvm::divideCeilSigned(extent, kLanes) * each + once) /
             static_cast<double>(extent) +
         static_cast<double>(lookups) / kLanes;
}

std::optional<size_t> better_axis(const KernelPlan& plan) {
  if (llvm::product_of(plan.extents) < kLeastElements) return std::nullopt;
  std::optional<size_t> best;
  double least = cost_along(plan, plan.last_axis()) / kLeastGain;
  for (size_t axis = plan.last_axis(); axis-- > 0;) {
    // The sequential axes stay together, and in order.
    if (plan.sequential[axis] && (plan.sequential[axis + 1] || plan.scatters)) continue;
    if (const double cost = cost_along(plan, axis); cost < least) {
      least = cost;
      best = axis;
    }
  }
  return best;
}

void move_last(ir::FusionOp fusion, Axes sequential, size_t last) {
  llvm::SmallVector<size_t> order;
  llvm::SmallVector<int64_t, 2> range;
  for (const bool is_sequential : {false, true}) {
    for (size_t axis = 0; axis < fusion.getExtents().size(); ++axis) {
      if (sequential[axis] == is_sequential && (is_sequential || axis != last))
        order.push_back(axis);
    }
    if (sequential.any()) range.push_back(std::ssize(order));
  }
  if (!sequential[last]) order.push_back(last);

  const auto permuted = [&](llvm::ArrayRef<int64_t> numbers) {
    return llvm::map_to_vector(order, [&](size_t axis) { return numbers[axis]; });
  };
  fusion.setExtents(permuted(fusion.getExtents()));
  fusion.setSequential(range);
  for (mlir::Operation& op : *fusion.getBody()) {
    llvm::TypeSwitch<mlir::Operation*>(&op).Case<ir::LoadOp, ir::StoreOp, ir::PositionOp>(
        [&](auto access) { access.setStaticStrides(permuted(access.getStaticStrides())); });
  }
}

}  // namespace

mlir::LogicalResult order_axes(mlir::func::FuncOp function) {
  for (auto fusion : function.getOps<ir::FusionOp>()) {
    const KernelPlan plan(fusion);
    if (const std::optional<size_t> axis = better_axis(plan))
      move_last(fusion, plan.sequential, *axis);
  }
  return mlir::success();
}

}  // namespace tarry::lowering::cpu
