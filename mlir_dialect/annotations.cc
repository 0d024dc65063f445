#include "mlir_dialect/annotations.h"

namespace tarry::ir {
namespace {

bool is_at_least(mlir::Attribute attribute, int64_t least) {
  auto integer = mlir::dyn_cast<mlir::IntegerAttr>(attribute);
  return integer && integer.getType().isSignlessInteger(64) && integer.getInt() >= least;
}

mlir::LogicalResult require(bool holds, mlir::Operation* op, mlir::NamedAttribute annotation,
                            llvm::StringRef rule) {
  if (holds) return mlir::success();
  return op->emitError(annotation.getName().strref()) << " " << rule;
}

mlir::LogicalResult verify_signature(mlir::func::FuncOp function) {
  if (!function.getBody().hasOneBlock()) return function.emitError("a graph is one block");
  const size_t inputs = inputs_of(function).size();
  for (auto [number, type] : llvm::enumerate(function.getArgumentTypes())) {
    if (number < inputs ? is_tensor(type) : dtype_of(type).has_value()) continue;
    return function.emitError("argument ")
           << number << " is out of place: a graph takes Tarry's tensors, then its scalars";
  }
  llvm::SmallPtrSet<mlir::Value, 16> replaced;
  for (mlir::OpOperand& output : outputs_of(function)) {
    const mlir::BlockArgument previous = previous_of(output);
    if (!previous || replaced.insert(previous).second) continue;
    return function.emitError("two outputs replace input ") << previous.getArgNumber();
  }
  return mlir::success();
}

}  // namespace

mlir::LogicalResult TarryDialect::verifyOperationAttribute(mlir::Operation* op,
                                                           mlir::NamedAttribute annotation) {
  const mlir::StringAttr name = annotation.getName();
  if (name == kSlots) {
    auto slots = mlir::dyn_cast<mlir::ArrayAttr>(annotation.getValue());
    return require(slots && slots.size() == op->getNumResults() &&
                       llvm::all_of(slots, llvm::IsaPred<SlotAttr>),
                   op, annotation, "needs one slot for each result");
  }
  if (name == kArenaBytes || name == kUnlimitedBytes) {
    return require(is_at_least(annotation.getValue(), 0), op, annotation, "is a number of bytes");
  }
  if (name == kTiling) {
    return require(
        mlir::isa<FusionOp, KernelOp>(op) && mlir::isa<TilingAttr>(annotation.getValue()), op,
        annotation, "is a tiling, on a fusion or a kernel");
  }
  if (name == kCallee) {
    return require(mlir::isa<KernelOp>(op) && mlir::isa<mlir::StringAttr>(annotation.getValue()),
                   op, annotation, "is a name, on a kernel");
  }
  if (name == kOptions) {
    return require(op->hasAttr(kCallee) && mlir::isa<mlir::DictionaryAttr>(annotation.getValue()),
                   op, annotation, "is a dictionary, on a custom kernel");
  }
  if (name == kJoinsPrevious) {
    auto launch = mlir::dyn_cast<LaunchOp>(op);
    auto previous = mlir::dyn_cast_if_present<LaunchOp>(op->getPrevNode());
    return require(launch && previous && launch.getKernel() == previous.getKernel(), op, annotation,
                   "belongs on a launch that follows one of the same kernel");
  }
  return require(name == kDonationOff || name == kRecomputes, op, annotation,
                 "is not an annotation of an op");
}

mlir::LogicalResult TarryDialect::verifyRegionArgAttribute(mlir::Operation* op, unsigned,
                                                           unsigned argument,
                                                           mlir::NamedAttribute annotation) {
  const mlir::StringAttr name = annotation.getName();
  const mlir::Type type = mlir::cast<mlir::FunctionOpInterface>(op).getArgumentTypes()[argument];
  if (name == kMultipleOf) {
    return require(type.isSignlessInteger(64) && is_at_least(annotation.getValue(), 0), op,
                   annotation, "is a count of elements, on an offset");
  }
  if (name == kDonor || name == kSuperseded || name == kVerdict) {
    return require(is_tensor(type), op, annotation, "belongs on an input");
  }
  return require(false, op, annotation, "is not an annotation of an argument");
}

mlir::LogicalResult TarryDialect::verifyRegionResultAttribute(mlir::Operation* op, unsigned,
                                                              unsigned result,
                                                              mlir::NamedAttribute annotation) {
  if (annotation.getName() != kPrevious) {
    return require(false, op, annotation, "is not an annotation of an output");
  }
  auto function = mlir::cast<mlir::FunctionOpInterface>(op);
  const auto names_its_input = [&] {
    if (!is_at_least(annotation.getValue(), 0)) return false;
    const int64_t number = mlir::cast<mlir::IntegerAttr>(annotation.getValue()).getInt();
    if (number >= function.getNumArguments()) return false;
    const mlir::Type input = function.getArgumentTypes()[number];
    const mlir::Type output = function.getResultTypes()[result];
    return is_tensor(input) && is_tensor(output) &&
           type_of(input).bytes() == type_of(output).bytes();
  };
  return require(names_its_input(), op, annotation, "must name an input of the output's size");
}

mlir::Block::BlockArgListType inputs_of(mlir::func::FuncOp function) {
  return function.getArguments().take_while(
      [](mlir::Value argument) { return mlir::isa<mlir::TensorType>(argument.getType()); });
}

mlir::MutableArrayRef<mlir::OpOperand> outputs_of(mlir::func::FuncOp function) {
  return function.front().getTerminator()->getOpOperands();
}

bool is_donor(mlir::Value value) {
  auto argument = mlir::dyn_cast_if_present<mlir::BlockArgument>(value);
  if (!argument) return false;
  auto function = mlir::cast<mlir::func::FuncOp>(argument.getOwner()->getParentOp());
  return function.getArgAttr(argument.getArgNumber(), kDonor) && !function->hasAttr(kDonationOff);
}

int64_t multiple_of(mlir::Value offset) {
  auto argument = mlir::dyn_cast<mlir::BlockArgument>(offset);
  if (!argument) return 1;
  auto function = mlir::cast<mlir::func::FuncOp>(argument.getOwner()->getParentOp());
  auto multiple =
      function.getArgAttrOfType<mlir::IntegerAttr>(argument.getArgNumber(), kMultipleOf);
  return multiple ? multiple.getInt() : 1;
}

mlir::BlockArgument previous_of(mlir::OpOperand& output) {
  auto function = mlir::cast<mlir::func::FuncOp>(output.getOwner()->getParentOp());
  auto input =
      function.getResultAttrOfType<mlir::IntegerAttr>(output.getOperandNumber(), kPrevious);
  return input ? function.getArgument(input.getInt()) : nullptr;
}

mlir::LogicalResult verify_steps(mlir::func::FuncOp function) {
  if (mlir::failed(verify_signature(function))) return mlir::failure();
  for (mlir::Operation& op : function.front().without_terminator()) {
    if (!mlir::isa<StepOpInterface>(op)) return op.emitOpError("is not a step: fuse first");
  }
  llvm::SmallPtrSet<mlir::Value, 16> seen;
  for (mlir::OpOperand& output : outputs_of(function)) {
    if (mlir::isa<mlir::OpResult>(output.get()) && seen.insert(output.get()).second) continue;
    return output.getOwner()->emitError("output ")
           << output.getOperandNumber() << " has no buffer of its own: materialize first";
  }
  return mlir::success();
}

void erase_dead_ops(mlir::func::FuncOp function) {
  for (mlir::Operation& op : llvm::make_early_inc_range(llvm::reverse(function.front()))) {
    if (mlir::isOpTriviallyDead(&op)) op.erase();
  }
}

SlotAttr slot_of(mlir::Value value) {
  if (auto argument = mlir::dyn_cast<mlir::BlockArgument>(value)) {
    return SlotAttr::get(value.getContext(), Pool::Input, argument.getArgNumber(), /*at=*/0);
  }
  const auto result = mlir::cast<mlir::OpResult>(value);
  auto slots = result.getOwner()->getAttrOfType<mlir::ArrayAttr>(kSlots);
  if (!slots || result.getResultNumber() >= slots.size()) return nullptr;
  return mlir::dyn_cast<SlotAttr>(slots[result.getResultNumber()]);
}

}  // namespace tarry::ir
