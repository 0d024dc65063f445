// How each op reads and writes: the methods of the interfaces in interfaces.td.

#include <llvm/ADT/SetVector.h>

#include "mlir_dialect/ops.h"

namespace tarry::ir {
namespace {

Space space_along(const Dims& sizes, size_t first, size_t last) {
  return {.outer = graph::product(sizes, 0, first),
          .sequential = graph::product(sizes, first, last),
          .inner = graph::product(sizes, last, sizes.size())};
}

/// `access` with its moves along `axis` left to the values of `index`.
Access indexed(Access access, mlir::Value index, size_t axis) {
  access.layout.sizes = type_of(index).sizes;
  access.layout.strides[axis] = 0;
  access.exact = false;
  return access;
}

Access unordered(mlir::Value tensor) {
  Access access = access_to(tensor);
  access.exact = false;
  return access;
}

mlir::OpOperand* optional_operand(const mlir::MutableOperandRange& range) {
  return range.empty() ? nullptr : &range[0];
}

/// The value outside the fusion that an argument of its body stands for.
mlir::Value outside(FusionOp fusion, mlir::Value argument) {
  const unsigned number = mlir::cast<mlir::BlockArgument>(argument).getArgNumber();
  const unsigned inputs = fusion.getInputs().size();
  return number < inputs ? fusion.getInputs()[number] : fusion.getResult(number - inputs);
}

template <typename LoadOrStore>
Access access_of(FusionOp fusion, LoadOrStore op) {
  Access access{.tensor = outside(fusion, op.getArray()),
                .layout = {.sizes = to_dims(fusion.getExtents()),
                           .strides = to_dims(op.getStaticStrides()),
                           .offset = static_cast<int64_t>(op.getOffset())}};
  for (const mlir::Value shift : op.getShifts()) {
    if (mlir::isa<mlir::BlockArgument>(shift) && !access.offset) {
      access.offset = outside(fusion, shift);
    } else {
      access.exact = false;
    }
  }
  return access;
}

llvm::SmallVector<StoreOp> stores_to(FusionOp fusion, unsigned result) {
  const mlir::Value array = fusion.getBody()->getArgument(fusion.getInputs().size() + result);
  return llvm::map_to_vector(array.getUsers(), llvm::CastTo<StoreOp>);
}

}  // namespace

mlir::OpOperand* tie_of(mlir::Value value) {
  auto op = value.getDefiningOp<TiedOpInterface>();
  return op ? op.getTiedOperand(mlir::cast<mlir::OpResult>(value).getResultNumber()) : nullptr;
}

llvm::SmallVector<mlir::OpOperand*, 3> read_operands(FusibleOpInterface op) {
  llvm::SmallVector<mlir::OpOperand*, 3> operands;
  for (mlir::OpOperand& operand : op->getOpOperands()) {
    if (mlir::isa<mlir::TensorType>(operand.get().getType()) && &operand != op.getTiedOperand(0)) {
      operands.push_back(&operand);
    }
  }
  return operands;
}

mlir::OpOperand* UpdateOp::getTiedOperand(unsigned) { return &getBaseMutable(); }
Space UpdateOp::getSpace() { return {.outer = getValues().getType().getNumElements()}; }
Access UpdateOp::getWrite() {
  return {.tensor = getResult(), .layout = getLayout().getValue(), .offset = getOffset()};
}

Space ReduceOp::getSpace() { return space_along(type_of(getInput()).sizes, getFirst(), getLast()); }

Access GatherOp::getRead(unsigned operand) {
  const Access access = access_to(getOperand(operand));
  return operand == 0 ? indexed(access, getIndex(), getAxis()) : access;
}

mlir::OpOperand* ScatterOp::getTiedOperand(unsigned) { return &getBaseMutable(); }
Space ScatterOp::getSpace() {
  return space_along(type_of(getIndex()).sizes, getAxis(), getAxis() + 1);
}
Access ScatterOp::getWrite() { return indexed(access_to(getResult()), getIndex(), getAxis()); }

mlir::OpOperand* MatmulOp::getTiedOperand(unsigned) { return optional_operand(getBaseMutable()); }

mlir::OpOperand* CustomCallOp::getTiedOperand(unsigned result) {
  return result < getBases().size() ? &getBasesMutable()[result] : nullptr;
}

llvm::SmallVector<Access> CustomCallOp::getReads() {
  return llvm::map_to_vector(getInputs(), unordered);
}

llvm::SmallVector<Access> CustomCallOp::getWrites(unsigned result) {
  return {unordered(getResult(result))};
}

llvm::SmallVector<mlir::Value> CustomCallOp::getSources(unsigned) { return getInputs(); }

llvm::SmallVector<Access> CopyOp::getReads() { return {access_to(getSource())}; }
llvm::SmallVector<Access> CopyOp::getWrites(unsigned) { return {access_to(getResult())}; }
llvm::SmallVector<mlir::Value> CopyOp::getSources(unsigned) { return {getSource()}; }

mlir::OpOperand* CollectiveOp::getTiedOperand(unsigned result) {
  return result == 0 ? &getBaseMutable() : nullptr;
}
llvm::SmallVector<Access> CollectiveOp::getReads() { return {}; }
llvm::SmallVector<Access> CollectiveOp::getWrites(unsigned result) {
  return {unordered(getOperation()->getResult(result))};
}
llvm::SmallVector<mlir::Value> CollectiveOp::getSources(unsigned) { return {}; }

mlir::OpOperand* AwaitOp::getTiedOperand(unsigned) { return &getStartedMutable(); }
llvm::SmallVector<Access> AwaitOp::getReads() {
  if (!getSent()) return {};
  return {unordered(getSent())};
}
llvm::SmallVector<Access> AwaitOp::getWrites(unsigned) { return {unordered(getResult())}; }
llvm::SmallVector<mlir::Value> AwaitOp::getSources(unsigned) { return {}; }

mlir::OpOperand* FusionOp::getTiedOperand(unsigned result) {
  const auto* tie = llvm::find(getTies(), result);
  return tie == getTies().end() ? nullptr : &getBasesMutable()[tie - getTies().begin()];
}

llvm::SmallVector<Access> FusionOp::getReads() {
  return llvm::map_to_vector(getOps<LoadOp>(), [&](LoadOp load) { return access_of(*this, load); });
}

llvm::SmallVector<Access> FusionOp::getWrites(unsigned result) {
  return llvm::map_to_vector(stores_to(*this, result), [&](StoreOp store) {
    Access write = access_of(*this, store);
    // A strip's sum is written after all of its iterations.
    auto total = store.getValue().getDefiningOp<AccumulateOp>();
    write.exact &= !(total && total.getAcross());
    return write;
  });
}

llvm::SmallVector<mlir::Value> FusionOp::getSources(unsigned result) {
  llvm::SmallSetVector<mlir::Value, 8> sources;
  llvm::SmallPtrSet<mlir::Operation*, 32> seen;
  llvm::SmallVector<mlir::Value> stack;
  for (StoreOp store : stores_to(*this, result)) stack.push_back(store.getValue());
  while (!stack.empty()) {
    mlir::Operation* op = stack.pop_back_val().getDefiningOp();
    if (op == nullptr || !seen.insert(op).second) continue;
    if (auto load = mlir::dyn_cast<LoadOp>(op)) sources.insert(outside(*this, load.getArray()));
    llvm::append_range(stack, llvm::reverse(op->getOperands()));
  }
  return llvm::to_vector_of<mlir::Value>(sources);
}

}  // namespace tarry::ir
