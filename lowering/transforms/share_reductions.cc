// Batch norm's backward pass takes the same two sums for its input and for its parameters. So a
// reduction that repeats another is replaced by it, unless a library call lies between them. Across
// one, and for elementwise ops, a program repeats itself on purpose, so as not to keep the result.

#include <map>

#include "lowering/transforms/passes.h"
#include "mlir_dialect/annotations.h"

namespace tarry::lowering {

mlir::LogicalResult share_reductions(mlir::func::FuncOp function) {
  // An op's name, attributes, type and operands, all of which the context has made unique.
  using Key = llvm::SmallVector<const void*, 6>;
  std::map<Key, mlir::Value> firsts;
  llvm::DenseMap<mlir::Value, mlir::Value> first_equal;

  for (mlir::Operation& op : function.front()) {
    if (mlir::isa<ir::LibraryOpInterface, ir::CustomCallOp>(op)) firsts.clear();
    if (!mlir::isa<ir::ConstantOp, ir::SplatOp, ir::ViewOp, ir::MapOp, ir::ReduceOp>(op)) continue;
    mlir::Value result = op.getResult(0);
    Key key = {op.getName().getAsOpaquePointer(), op.getAttrDictionary().getAsOpaquePointer(),
               result.getType().getAsOpaquePointer()};
    for (const mlir::Value operand : op.getOperands())
      key.push_back(first_equal.lookup_or(operand, operand).getAsOpaquePointer());
    const auto [first, is_new] = firsts.try_emplace(std::move(key), result);
    if (is_new) continue;
    first_equal[result] = first->second;
    if (mlir::isa<ir::ReduceOp>(op)) result.replaceAllUsesWith(first->second);
  }
  ir::erase_dead_ops(function);
  return mlir::success();
}

}  // namespace tarry::lowering
