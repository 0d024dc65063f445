#include "lowering/codegen/lane_builder.h"

#include <bit>
#include <limits>

#include <llvm/ADT/Sequence.h>
#include <mlir/Dialect/Vector/IR/VectorOps.h>

#include "lowering/codegen/elementwise.h"
#include "mlir_dialect/types.h"

namespace tarry::lowering {

using mlir::Value;

int LaneBuilder::lanes_of(Value value) {
  auto vector = mlir::dyn_cast<mlir::VectorType>(value.getType());
  return vector ? static_cast<int>(vector.getNumElements()) : 0;
}

mlir::Type LaneBuilder::with_lanes(mlir::Type element, int lanes) {
  return lanes == 0 ? element : mlir::VectorType::get({lanes}, element);
}

Value LaneBuilder::constant(mlir::Type type, graph::Word word) {
  return mlir::arith::ConstantOp::create(*this, ir::literal(type, word));
}

Value LaneBuilder::real(mlir::Type type, double value) {
  return constant(type, std::bit_cast<graph::Word>(value));
}

Value LaneBuilder::lane_numbers(mlir::Type element, int lanes) {
  const auto numbers = llvm::map_to_vector(
      llvm::seq(lanes), [&](int lane) -> mlir::Attribute { return getIntegerAttr(element, lane); });
  return mlir::arith::ConstantOp::create(
      *this, mlir::DenseElementsAttr::get(mlir::VectorType::get({lanes}, element), numbers));
}

Value LaneBuilder::widen(Value value, int lanes) {
  if (lanes_of(value) == lanes) return value;
  return createOrFold<mlir::vector::BroadcastOp>(with_lanes(value.getType(), lanes), value);
}

Value LaneBuilder::resize(Value value, mlir::Type element) {
  const mlir::Type type = with_lanes(element, lanes_of(value));
  if (type == value.getType()) return value;
  const bool grows =
      element.getIntOrFloatBitWidth() > mlir::getElementTypeOrSelf(value).getIntOrFloatBitWidth();
  if (element.isInteger()) {
    return grows ? createOrFold<mlir::arith::ExtSIOp>(type, value)
                 : createOrFold<mlir::arith::TruncIOp>(type, value);
  }
  return grows ? createOrFold<mlir::arith::ExtFOp>(type, value)
               : createOrFold<mlir::arith::TruncFOp>(type, value);
}

Value LaneBuilder::shuffle(Value first, Value second, llvm::ArrayRef<int64_t> picks) {
  return mlir::vector::ShuffleOp::create(*this, first, second, picks);
}

Value LaneBuilder::take_digit(Value& number, Value base) {
  const Value digit = createOrFold<mlir::arith::RemUIOp>(number, base);
  number = createOrFold<mlir::arith::DivUIOp>(number, base);
  return digit;
}

Value LaneBuilder::apply(graph::Op op, mlir::Type element, llvm::ArrayRef<Value> operands) {
  const int lanes = *llvm::max_element(llvm::map_to_vector<3>(operands, lanes_of));
  const auto wide = llvm::map_to_vector<3>(operands, [&](Value v) { return widen(v, lanes); });
  return emit_elementwise(*this, op, with_lanes(element, lanes), wide);
}

Value LaneBuilder::apply(graph::Op op, llvm::ArrayRef<Value> operands) {
  return apply(op, mlir::getElementTypeOrSelf(operands.back()), operands);
}

Value LaneBuilder::neutral(graph::Op reduction, mlir::Type type) {
  const mlir::Type element = mlir::getElementTypeOrSelf(type);
  const bool is_max = reduction == graph::Op::Max;
  if (reduction == graph::Op::Sum) return integer(type, 0);
  if (reduction == graph::Op::Prod) return element.isInteger() ? integer(type, 1) : real(type, 1);
  if (element.isInteger(1)) return integer(type, is_max ? 0 : 1);
  if (element.isInteger()) {
    const unsigned width = element.getIntOrFloatBitWidth();
    return integer(type, is_max ? llvm::minIntN(width) : llvm::maxIntN(width));
  }
  return real(type, (is_max ? -1 : 1) * std::numeric_limits<double>::infinity());
}

Value LaneBuilder::fold_lanes(graph::Op combiner, Value vector) {
  if (lanes_of(vector) == 0) return vector;
  for (int64_t half = lanes_of(vector) / 2; half > 0; half /= 2) {
    const auto part = [&](int64_t first) -> Value {
      return shuffle(vector, vector, llvm::to_vector(llvm::seq(first, first + half)));
    };
    vector = apply(combiner, {part(0), part(half)});
  }
  return mlir::vector::ExtractOp::create(*this, vector, 0);
}

}  // namespace tarry::lowering
