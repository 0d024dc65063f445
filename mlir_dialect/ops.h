#pragma once

#include <mlir/Bytecode/BytecodeOpInterface.h>
#include <mlir/IR/Builders.h>
#include <mlir/IR/Dialect.h>
#include <mlir/IR/OpDefinition.h>
#include <mlir/IR/OpImplementation.h>
#include <mlir/IR/SymbolTable.h>
#include <mlir/IR/TypeUtilities.h>
#include <mlir/Interfaces/InferTypeOpInterface.h>
#include <mlir/Interfaces/SideEffectInterfaces.h>

#include "graph/call.h"
#include "graph/collective.h"
#include "graph/convolution.h"
#include "mlir_dialect/access.h"
#include "mlir_dialect/types.h"

namespace tarry::ir {

/// See Tarry_Generated in tensor_ops.td.
template <typename ConcreteOp>
class Generated : public mlir::OpTrait::TraitBase<ConcreteOp, Generated> {};

inline bool is_generated(mlir::Value value) {
  mlir::Operation* op = value.getDefiningOp();
  return op != nullptr && op->hasTrait<Generated>();
}

}  // namespace tarry::ir

#include "mlir_dialect/dialect.h.inc"
#include "mlir_dialect/enums.h.inc"
#define GET_ATTRDEF_CLASSES
#include "mlir_dialect/attributes.h.inc"
#include "mlir_dialect/interfaces.h.inc"
#define GET_OP_CLASSES
#include "mlir_dialect/ops.h.inc"

namespace tarry::ir {

/// The operand whose buffer `value` takes over, or null.
mlir::OpOperand* tie_of(mlir::Value value);

/// Says in which order a convolution or attention is to write `result`, into a new tensor of
/// `type`. Materialization then lets the call write there.
inline UpdateOp order_result(mlir::ImplicitLocOpBuilder& b, mlir::Value result, mlir::Type type,
                             const graph::Layout& layout) {
  return UpdateOp::create(b, EmptyOp::create(b, type), result, b.getAttr<LayoutAttr>(layout),
                          mlir::Value());
}

/// Whether the update is one that order_result() makes.
inline bool orders_result(UpdateOp update) {
  return update.getBase().getDefiningOp<EmptyOp>() &&
         mlir::isa_and_present<ConvolutionOp, AttentionOp>(update.getValues().getDefiningOp());
}

/// The operands that getRead() describes.
llvm::SmallVector<mlir::OpOperand*, 3> read_operands(FusibleOpInterface op);

}  // namespace tarry::ir
