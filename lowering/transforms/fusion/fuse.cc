#include <vector>

#include "lowering/transforms/fusion/fusion_builder.h"
#include "lowering/transforms/fusion/grouping.h"
#include "lowering/transforms/fusion/reads.h"
#include "lowering/transforms/fusion/recompute.h"
#include "lowering/transforms/passes.h"
#include "mlir_dialect/annotations.h"

namespace tarry::lowering {
namespace {

/// Whether `op` can take `operand` as it is, when that is a view or a generated value.
bool folds_into(mlir::OpOperand& operand) {
  mlir::Operation* op = operand.getOwner();
  if (mlir::isa<ir::ViewOp>(op)) return !operand.get().getDefiningOp<ir::ViewOp>();
  auto fusible = mlir::dyn_cast<ir::FusibleOpInterface>(op);
  if (!fusible) return false;
  return fusible.getTiedOperand(0) != &operand || ir::is_buffer(operand.get());
}

mlir::LogicalResult verify_materialized(mlir::func::FuncOp function) {
  for (mlir::Operation& op : function.front().without_terminator()) {
    if (mlir::isa<ir::FusionOp>(op)) return op.emitOpError("is fused already");

    if (mlir::isa<ir::FusibleOpInterface, ir::StepOpInterface>(op)) continue;
    if (mlir::isa<ir::LibraryOpInterface>(op) || !llvm::all_of(op.getUses(), folds_into)) {
      return op.emitOpError("needs a buffer: materialize first");
    }
  }
  return mlir::success();
}

/// Autocast converts an activation once for each matmul that reads it, and one copy serves them
/// all.
void share_conversions(Group& group) {
  llvm::SmallDenseMap<std::tuple<mlir::Value, mlir::Attribute, mlir::Type>, mlir::Value> firsts;
  llvm::erase_if(group.ops, [&](mlir::Operation* op) {
    auto map = mlir::dyn_cast<ir::MapOp>(op);
    if (!map || map.getPrimitive() != graph::Op::Convert) return false;
    const ir::Access read = ir::access_to(map.getInputs()[0]);
    if (read.offset || any_read(map, is_tied) || any_read(map, is_returned)) return false;
    const auto layout = ir::LayoutAttr::get(op->getContext(), read.layout);
    const auto [first, is_new] = firsts.try_emplace({read.tensor, layout, map.getType()}, map);
    if (is_new) return false;
    map.replaceAllUsesWith(first->second);
    op->erase();
    return true;
  });
}

}  // namespace

mlir::LogicalResult fuse(mlir::func::FuncOp function, FusionOptions options) {
  if (mlir::failed(verify_materialized(function))) return mlir::failure();
  mlir::Block& block = function.front();
  std::vector<Group> groups = group_ops(function, options);
  llvm::for_each(groups, share_conversions);
  recompute(function, groups, options);
  const llvm::SmallVector<mlir::Operation*> old(
      llvm::make_pointer_range(block.without_terminator()));

  mlir::OpBuilder builder(block.getTerminator());
  mlir::IRMapping steps;
  for (const Group& group : groups) {
    if (group.ops.empty()) continue;
    if (group.domain) {
      build_fusion(builder, group.ops, *group.domain, steps);
    } else {
      builder.clone(*group.ops.front(), steps);
    }
  }
  for (mlir::OpOperand& output : ir::outputs_of(function)) {
    output.set(steps.lookupOrDefault(output.get()));
  }
  for (mlir::Operation* op : llvm::reverse(old)) op->erase();
  return mlir::success();
}

}  // namespace tarry::lowering
