#include "lowering/codegen/kernel_plan.h"

#include <bit>

#include <llvm/ADT/TypeSwitch.h>

#include "mlir_dialect/annotations.h"

namespace tarry::lowering {
namespace {

Axes moving_axes(mlir::Operation& op) {
  Axes axes;
  llvm::TypeSwitch<mlir::Operation*>(&op).Case<ir::LoadOp, ir::StoreOp, ir::PositionOp>(
      [&](auto access) {
        for (auto [axis, stride] : llvm::enumerate(access.getStaticStrides()))
          axes[axis] = stride != 0;
      });
  return axes;
}

}  // namespace

int64_t cost_of(mlir::Operation& op) {
  if (mlir::isa<ir::ConstantOp>(op)) return 0;
  auto map = mlir::dyn_cast<ir::MapOp>(op);
  if (!map) return 2;
  if (map.getPrimitive() == graph::Op::Philox) return kCostOfRandomBits;
  // The primitives that only floats have are the slow ones: division and the transcendentals.
  return graph::info(map.getPrimitive()).domain == graph::Domain::Float ? kCostOfFunction : 1;
}

KernelPlan::KernelPlan(mlir::Operation* nest, llvm::ArrayRef<int64_t> extents,
                       llvm::ArrayRef<int64_t> range)
    : body(nest->getRegion(0).front()),
      extents(extents),
      tiling(nest->getAttrOfType<ir::TilingAttr>(ir::kTiling)) {
  if (!range.empty()) {
    for (int64_t axis = range[0]; axis < range[1]; ++axis) sequential.set(axis);
  }
  for (mlir::Operation& op : body) add(op);
}

bool KernelPlan::is_indexed_along(size_t axis, mlir::ValueRange shifts) const {
  return llvm::any_of(shifts, [&](mlir::Value shift) { return varies(shift).test(axis); });
}

void KernelPlan::add(mlir::Operation& op) {
  cost += cost_of(op);
  Facts facts{.varies = moving_axes(op)};
  for (const mlir::Value operand : op.getOperands()) {
    facts.varies |= varies(operand);
    facts.passes = std::max(facts.passes, passes_before(operand));
  }
  if (auto store = mlir::dyn_cast<ir::StoreOp>(op)) {
    if (auto total = store.getValue().getDefiningOp<ir::AccumulateOp>();
        total && total.getAcross()) {
      strip_stores.push_back(store);
      strip = std::countr_zero(sequential.to_ulong()) - 1;
      return;
    }
    const bool looks_up = store.getAdd() || store.getGuard();
    const bool each_iteration = looks_up || (facts.varies & sequential).any();
    (each_iteration ? iteration_stores : final_stores).push_back(store);
    scatters |= looks_up;
    return;
  }
  if (auto load = mlir::dyn_cast<ir::LoadOp>(op); load && (facts.varies & sequential).any())
    streams.push_back(load);
  if (auto accumulate = mlir::dyn_cast<ir::AccumulateOp>(op);
      accumulate && !accumulate.getAcross()) {
    if (passes.size() == facts.passes) passes.emplace_back();
    passes[facts.passes++].push_back(accumulate);
    facts.varies = facts.varies.set(last_axis()) & ~sequential;
  }
  facts_[op.getResult(0)] = facts;
}

}  // namespace tarry::lowering
