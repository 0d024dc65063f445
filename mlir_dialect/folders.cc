// Every fold is exact: none changes a bit of any result, signed zeros and NaNs included.

#include <mlir/IR/Matchers.h>
#include <mlir/IR/PatternMatch.h>

#include "mlir_dialect/ops.h"

namespace tarry::ir {
namespace {

/// Whether `x op operand` is always `x`.
bool is_right_identity(graph::Op op, mlir::Attribute operand) {
  if (!operand) return false;
  const auto is = [&](auto pattern) { return mlir::matchPattern(operand, pattern); };
  switch (op) {
    case graph::Op::Add:
      return is(mlir::m_Zero()) || is(mlir::m_NegZeroFloat());
    case graph::Op::Sub:
      return is(mlir::m_Zero()) || is(mlir::m_PosZeroFloat());
    case graph::Op::Mul:
    case graph::Op::Div:
      return is(mlir::m_One()) || is(mlir::m_OneFloat());
    default:
      return false;
  }
}

/// view(splat(s)) -> splat(s)
mlir::LogicalResult view_of_splat(ViewOp view, mlir::PatternRewriter& rewriter) {
  auto splat = view.getBase().getDefiningOp<SplatOp>();
  if (!splat) return mlir::failure();
  rewriter.replaceOpWithNewOp<SplatOp>(view, view.getType(), splat.getScalar());
  return mlir::success();
}

/// view(view(x)) -> view(x), where one layout can say both.
mlir::LogicalResult view_of_view(ViewOp outer, mlir::PatternRewriter& rewriter) {
  if (!outer.getBase().getDefiningOp<ViewOp>()) return mlir::failure();
  const Access inner = access_to(outer.getBase());
  // A run-time offset counts the inner view's elements, so those must be the base's own.
  if (outer.getOffset() && !inner.is_whole()) return mlir::failure();
  const std::optional<graph::Layout> layout = compose(inner.layout, outer.getLayout().getValue());
  if (!layout) return mlir::failure();
  rewriter.replaceOpWithNewOp<ViewOp>(outer, inner.tensor, *layout,
                                      inner.offset ? inner.offset : outer.getOffset());
  return mlir::success();
}

}  // namespace

mlir::TypedAttr ConstantOp::getElement() {
  auto splat = mlir::dyn_cast<mlir::SplatElementsAttr>(getValue());
  return splat ? mlir::cast<mlir::TypedAttr>(splat.getSplatValue<mlir::Attribute>()) : getValue();
}

mlir::OpFoldResult ConstantOp::fold(FoldAdaptor) { return getValue(); }

void ViewOp::build(mlir::OpBuilder& builder, mlir::OperationState& state, mlir::Value base,
                   const graph::Layout& layout, mlir::Value offset) {
  build(builder, state,
        mlir::cast<mlir::RankedTensorType>(base.getType()).clone(to_array(layout.sizes)), base,
        LayoutAttr::get(builder.getContext(), layout), offset);
}

mlir::OpFoldResult ViewOp::fold(FoldAdaptor operands) {
  if (auto splat = mlir::dyn_cast_if_present<mlir::SplatElementsAttr>(operands.getBase())) {
    return splat.resizeSplat(getType());
  }
  const Access read = access_to(getResult());
  if (read.is_whole() && getBase().getType() == getType()) return getBase();
  auto update = getBase().getDefiningOp<UpdateOp>();
  if (!update || update.getValues().getType() != getType() || !coincide(read, update.getWrite()))
    return {};
  return orders_result(update) ? nullptr : update.getValues();
}

void ViewOp::getCanonicalizationPatterns(mlir::RewritePatternSet& patterns, mlir::MLIRContext*) {
  patterns.add(view_of_splat).add(view_of_view);
}

mlir::OpFoldResult UpdateOp::fold(FoldAdaptor) {
  const Access write = getWrite();
  if (write.is_whole() && getValues().getType() == getType()) return getValues();

  const Access read = access_to(getValues());
  if (read.tensor == getBase() && coincide(read, write)) return getBase();

  auto earlier = getBase().getDefiningOp<UpdateOp>();
  if (earlier && earlier->hasOneUse() && coincide(earlier.getWrite(), write)) {
    getBaseMutable().assign(earlier.getBase());
    return getResult();
  }
  return {};
}

mlir::OpFoldResult MapOp::fold(FoldAdaptor operands) {
  const graph::Op op = getPrimitive();
  const mlir::ValueRange inputs = getInputs();
  const llvm::ArrayRef<mlir::Attribute> constants = operands.getInputs();
  if (op == graph::Op::Convert && inputs[0].getType() == getType()) return inputs[0];
  if (op == graph::Op::Where && constants[0]) {
    return inputs[mlir::matchPattern(constants[0], mlir::m_Zero()) ? 2 : 1];
  }
  if (inputs.size() != 2) return {};
  if (is_right_identity(op, constants[1])) return inputs[0];
  const bool commutes = op == graph::Op::Add || op == graph::Op::Mul;
  if (commutes && is_right_identity(op, constants[0])) return inputs[1];
  return {};
}

mlir::OpFoldResult ReduceOp::fold(FoldAdaptor) {
  if (getInput().getType() == getType()) return getInput();
  return {};
}

}  // namespace tarry::ir
