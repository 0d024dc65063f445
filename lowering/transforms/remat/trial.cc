#include "lowering/transforms/remat/trial.h"

#include "alias_analysis/passes.h"
#include "mlir_dialect/annotations.h"

namespace tarry::lowering::remat {

using mlir::func::FuncOp;

int64_t output_bytes_of(FuncOp function) {
  int64_t bytes = 0;
  for (const mlir::OpOperand& output : ir::outputs_of(function)) {
    if (ir::slot_of(output.get()).getPool() == ir::Pool::Output)
      bytes += ir::type_of(output.get()).bytes();
  }
  return bytes;
}

int64_t footprint_of(FuncOp function) {
  return function->getAttrOfType<mlir::IntegerAttr>(ir::kArenaBytes).getInt() +
         output_bytes_of(function);
}

Trial Trial::of(FuncOp original, llvm::function_ref<void(FuncOp)> change) {
  Trial trial{.function = original.clone()};
  change(*trial.function);
  if (mlir::succeeded(alias::insert_copies(*trial.function)) &&
      mlir::succeeded(alias::assign_buffers(*trial.function, alias::Packing::Tight)))
    trial.footprint = footprint_of(*trial.function);
  return trial;
}

void Trial::replace(FuncOp original) {
  original.getBody().takeBody(function->getBody());
  original->setDiscardableAttrs(function.get()->getDiscardableAttrDictionary());
  original.setArgAttrsAttr(function->getArgAttrsAttr());
}

}  // namespace tarry::lowering::remat
