#include "lowering/codegen/control_flow.h"

#include <mlir/Dialect/SCF/IR/SCF.h>
#include <mlir/Dialect/Utils/StaticValueUtils.h>

namespace tarry::lowering {

namespace scf = mlir::scf;
using mlir::Value;

Carried emit_loop(LaneBuilder& b, Value begin, Value end, int64_t step, const Carried& carried,
                  llvm::function_ref<Carried(Value, Carried)> body) {
  const std::optional<int64_t> first = mlir::getConstantIntValue(begin);
  const std::optional<int64_t> last = mlir::getConstantIntValue(end);
  if (begin == end || (first && last && *last <= *first)) return carried;
  if (first && last && *last - *first <= step) return body(begin, carried);

  auto loop = scf::ForOp::create(b, begin, end, b.integer(begin.getType(), step), carried);
  const mlir::OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(loop.getBody());
  const Carried next = body(loop.getInductionVar(), Carried(loop.getRegionIterArgs()));
  if (!next.empty()) scf::YieldOp::create(b, next);
  return Carried(loop.getResults());
}

Carried emit_while(LaneBuilder& b, const Carried& carried,
                   llvm::function_ref<Value(const Carried&)> condition,
                   llvm::function_ref<Carried(const Carried&)> body) {
  auto loop =
      scf::WhileOp::create(b, mlir::ValueRange(carried).getTypes(), carried, nullptr, nullptr);
  const mlir::OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToEnd(loop.getBeforeBody());
  scf::ConditionOp::create(b, condition(Carried(loop.getBeforeArguments())),
                           loop.getBeforeArguments());
  b.setInsertionPointToEnd(loop.getAfterBody());
  scf::YieldOp::create(b, body(Carried(loop.getAfterArguments())));
  return Carried(loop.getResults());
}

void emit_if(LaneBuilder& b, Value condition, llvm::function_ref<void()> body) {
  if (!condition) return body();
  auto branch = scf::IfOp::create(b, condition, /*withElseRegion=*/false);
  const mlir::OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(branch.thenBlock());
  body();
}

void emit_if_else(LaneBuilder& b, Value condition, llvm::function_ref<void()> then,
                  llvm::function_ref<void()> otherwise) {
  auto branch = scf::IfOp::create(b, condition, /*withElseRegion=*/true);
  const mlir::OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(branch.thenBlock());
  then();
  b.setInsertionPointToStart(branch.elseBlock());
  otherwise();
}

Carried emit_if(LaneBuilder& b, Value condition, const Carried& skipped,
                llvm::function_ref<Carried()> body) {
  auto branch = scf::IfOp::create(b, mlir::ValueRange(skipped).getTypes(), condition,
                                  /*withElseRegion=*/true);
  const mlir::OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(branch.thenBlock());
  scf::YieldOp::create(b, body());
  b.setInsertionPointToStart(branch.elseBlock());
  scf::YieldOp::create(b, skipped);
  return Carried(branch.getResults());
}

Value emit_or_zero(LaneBuilder& b, Value condition, mlir::Type type,
                   llvm::function_ref<Value()> body) {
  if (!condition) return body();
  auto branch = scf::IfOp::create(b, type, condition, /*withElseRegion=*/true);
  const mlir::OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(branch.thenBlock());
  scf::YieldOp::create(b, body());
  b.setInsertionPointToStart(branch.elseBlock());
  scf::YieldOp::create(b, b.integer(type, 0));
  return branch.getResult(0);
}

Value emit_both(LaneBuilder& b, Value first, Value second) {
  if (!first || !second) return first ? first : second;
  return b.apply(graph::Op::Minimum, {first, second});
}

}  // namespace tarry::lowering
