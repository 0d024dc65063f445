#include "alias_analysis/chain.h"
#include "alias_analysis/liveness.h"
#include "alias_analysis/passes.h"
#include "mlir_dialect/annotations.h"

namespace tarry::alias {
namespace {

void use_copy(mlir::OpOperand& use) {
  mlir::OpBuilder builder(use.getOwner());
  use.set(ir::CopyOp::create(builder, use.getOwner()->getLoc(), use.get()));
}

/// A step that must work in place gets a copy of its base if it may not destroy the base itself.
void protect_bases(mlir::func::FuncOp function) {
  const Liveness liveness(function);
  for (mlir::Operation& step : function.front().without_terminator()) {
    llvm::SmallPtrSet<mlir::Value, 4> taken;
    for (const mlir::Value result : step.getResults()) {
      mlir::OpOperand* base = ir::tie_of(result);
      if (base == nullptr) continue;
      if (!liveness.may_overwrite(base->get(), result) || !taken.insert(base->get()).second) {
        use_copy(*base);
      }
    }
  }
}

/// Breaks any chain of ties that would leave another output in the buffer of a storage that needs
/// it.
void keep_buffers_at_home(mlir::func::FuncOp function) {
  const Liveness liveness(function);
  for (mlir::OpOperand& output : ir::outputs_of(function)) {
    const mlir::Value previous = ir::previous_of(output);
    if (!ir::is_donor(previous)) continue;
    const mlir::Value tail = Chain::through(previous).tail;
    if (tail != output.get() && liveness.death(tail) == Liveness::kForever) {
      use_copy(*ir::tie_of(tied_successor(previous)));
    }
  }
}

/// An output that cannot be computed in its storage's buffer is copied there at the very end.
void bring_outputs_home(mlir::func::FuncOp function) {
  const Liveness liveness(function);
  for (mlir::OpOperand& output : ir::outputs_of(function)) {
    const mlir::Value previous = ir::previous_of(output);
    if (!ir::is_donor(previous)) continue;
    const mlir::Value head = Chain::through(output.get()).head;
    if (head != previous && !liveness.may_follow(Chain::through(previous).tail, head)) {
      use_copy(output);
    }
  }
}

}  // namespace

mlir::LogicalResult insert_copies(mlir::func::FuncOp function) {
  if (mlir::failed(ir::verify_steps(function))) return mlir::failure();
  protect_bases(function);
  keep_buffers_at_home(function);
  bring_outputs_home(function);
  return mlir::success();
}

}  // namespace tarry::alias
