#include "alias_analysis/liveness.h"

#include "mlir_dialect/annotations.h"

namespace tarry::alias {

bool can_write_over(mlir::Value operand, mlir::OpResult result) {
  if (ir::type_of(operand).bytes() != ir::type_of(result).bytes()) return false;
  auto step = mlir::cast<ir::StepOpInterface>(result.getOwner());
  const auto writes = step.getWrites(result.getResultNumber());
  return llvm::all_of(step.getReads(), [&](const ir::Access& read) {
    return read.tensor != operand || llvm::all_of(writes, [&](const ir::Access& write) {
             return ir::reads_before_writing(read, write);
           });
  });
}

Liveness::Liveness(mlir::func::FuncOp function) {
  const auto use = [&](mlir::Value value, int time) {
    int& death = deaths_.try_emplace(value, time).first->second;
    death = std::max(death, time);
  };
  for (const mlir::Value input : ir::inputs_of(function)) {
    use(input, ir::is_donor(input) ? kBeforeStart : kForever);
  }
  int time = 0;
  for (mlir::Operation& step : function.front().without_terminator()) {
    times_[&step] = time;
    for (const mlir::Value operand : step.getOperands()) use(operand, time);
    for (const mlir::Value result : step.getResults()) use(result, time);
    ++time;
  }
  for (const mlir::OpOperand& output : ir::outputs_of(function)) use(output.get(), kForever);
}

int Liveness::birth(mlir::Value value) const {
  mlir::Operation* step = value.getDefiningOp();
  return step != nullptr ? time(step) : kBeforeStart;
}

bool Liveness::may_overwrite(mlir::Value operand, mlir::Value result) const {
  auto step = result.getDefiningOp<ir::StepOpInterface>();
  return step && death(operand) == time(step) && birth(operand) != time(step) &&
         can_write_over(operand, mlir::cast<mlir::OpResult>(result));
}

bool Liveness::may_follow(mlir::Value earlier, mlir::Value later) const {
  return death(earlier) < birth(later) || may_overwrite(earlier, later);
}

}  // namespace tarry::alias
