#include "mlir_dialect/calls.h"

#include <llvm/ADT/STLExtras.h>
#include <mlir/IR/Builders.h>

#include "graph/attention.h"
#include "graph/fail.h"
#include "graph/scan.h"
#include "graph/sort.h"
#include "mlir_dialect/annotations.h"

namespace tarry::ir {
namespace {

graph::NamedAttribute::Value value_of(mlir::NamedAttribute named) {
  const mlir::Attribute value = named.getValue();
  if (auto flag = mlir::dyn_cast<mlir::BoolAttr>(value)) return flag.getValue();
  if (auto integer = mlir::dyn_cast<mlir::IntegerAttr>(value)) return integer.getInt();
  if (auto list = mlir::dyn_cast<mlir::DenseI64ArrayAttr>(value)) return to_dims(list);
  if (auto text = mlir::dyn_cast<mlir::StringAttr>(value)) return text.str();
  fail("the option '{}' is no flag, integer, array of i64 or string", named.getName().str());
}

graph::Precision precision_of(mlir::Value operand, bool tf32) {
  return graph::Precision::of(type_of(operand).dtype, tf32);
}

}  // namespace

mlir::DictionaryAttr to_dictionary(mlir::MLIRContext* context,
                                   const graph::NamedAttributes& attributes) {
  mlir::Builder b(context);
  const auto convert = llvm::makeVisitor(
      [&](bool flag) -> mlir::Attribute { return b.getBoolAttr(flag); },
      [&](int64_t integer) -> mlir::Attribute { return b.getI64IntegerAttr(integer); },
      [&](const Dims& list) -> mlir::Attribute { return b.getDenseI64ArrayAttr(to_array(list)); },
      [&](const std::string& text) -> mlir::Attribute { return b.getStringAttr(text); });
  mlir::NamedAttrList list;
  for (const auto& [name, value] : attributes) list.append(name, std::visit(convert, value));
  return list.getDictionary(context);
}

graph::NamedAttributes from_dictionary(mlir::DictionaryAttr dictionary) {
  graph::NamedAttributes attributes;
  if (!dictionary) return attributes;
  for (const mlir::NamedAttribute each : dictionary)
    attributes.push_back({each.getName().str(), value_of(each)});
  return attributes;
}

llvm::SmallVector<mlir::OpOperand*, 3> call_inputs(LibraryOpInterface op) {
  llvm::SmallVector<mlir::OpOperand*, 3> inputs(llvm::make_pointer_range(op->getOpOperands()));
  for (const mlir::Value result : op->getResults()) llvm::erase(inputs, tie_of(result));
  return inputs;
}

graph::Call call_of(LibraryOpInterface op) {
  graph::Call call{.name = op->getName().stripDialect().str(),
                   .attributes = op.getCallAttributes()};
  for (const mlir::OpOperand* input : call_inputs(op))
    call.operands.push_back(graph::Call::Buffer::dense(type_of(input->get())));
  for (const mlir::Value result : op->getResults()) {
    call.results.push_back(graph::Call::Buffer::dense(type_of(result)));
    call.results.back().is_tied = tie_of(result) != nullptr;
  }
  return call;
}

graph::Call::Buffer buffer_of(const Access& access) {
  return graph::Call::Buffer::strided(type_of(access.tensor).dtype, access.layout,
                                      access.offset ? multiple_of(access.offset) : 0);
}

graph::NamedAttributes MatmulOp::getCallAttributes() {
  return graph::to_named(precision_of(getLhs(), getTf32()));
}

graph::NamedAttributes ConvolutionOp::getCallAttributes() { return from_dictionary(getOptions()); }

graph::Convolution ConvolutionOp::getConvolution() {
  return graph::from_named<graph::Convolution>("convolution", getCallAttributes())
      .with_sizes(type_of(getFirst()).sizes, type_of(getSecond()).sizes, type_of(getType()).sizes);
}

graph::NamedAttributes AttentionOp::getCallAttributes() {
  if (getInputs().empty()) return {};
  return graph::to_named(graph::Attention{.causal = getCausal(),
                                          .drops = getDrops(),
                                          .backward = getBackward(),
                                          .precision = precision_of(getInputs()[0], getTf32())});
}

graph::NamedAttributes SortOp::getCallAttributes() {
  return graph::to_named(
      graph::Sort{.axis = static_cast<int64_t>(getAxis()), .descending = getDescending()});
}

graph::NamedAttributes ScanOp::getCallAttributes() {
  auto form = graph::from_named<graph::Scan>("scan", {{"combiner", getCombiner().str()}});
  form.axis = static_cast<int64_t>(getAxis());
  return graph::to_named(form);
}

void CustomCallOp::build(mlir::OpBuilder& builder, mlir::OperationState& state,
                         mlir::TypeRange types, const graph::Call& call,
                         llvm::ArrayRef<Access> inputs, mlir::ValueRange bases) {
  llvm::SmallVector<mlir::Value> tensors;
  llvm::SmallVector<mlir::Attribute> layouts;
  llvm::SmallVector<mlir::Value> offsets;
  llvm::SmallVector<int64_t> moving;
  for (const Access& input : inputs) {
    if (input.offset) {
      offsets.push_back(input.offset);
      moving.push_back(std::ssize(tensors));
    }
    tensors.push_back(input.tensor);
    layouts.push_back(builder.getAttr<LayoutAttr>(input.layout));
  }
  const auto is_own_shape = [](mlir::Type type, const graph::Call::Buffer& result) {
    return result.layout == graph::Layout::dense(type_of(type).sizes);
  };
  mlir::ArrayAttr result_layouts;
  if (!llvm::equal(types, call.results, is_own_shape)) {
    result_layouts =
        builder.getArrayAttr(llvm::map_to_vector(call.results, [&](const auto& result) {
          return mlir::Attribute(builder.getAttr<LayoutAttr>(result.layout));
        }));
  }
  build(builder, state, types, builder.getStringAttr(call.name), tensors,
        builder.getArrayAttr(layouts), offsets, builder.getDenseI64ArrayAttr(moving), bases,
        call.attributes.empty() ? nullptr : to_dictionary(builder.getContext(), call.attributes),
        result_layouts);
}

llvm::SmallVector<Access> CustomCallOp::getInputAccesses() {
  llvm::SmallVector<Access> accesses;
  for (auto [tensor, layout] : llvm::zip(getInputs(), getLayouts().getAsRange<LayoutAttr>()))
    accesses.push_back({.tensor = tensor, .layout = layout.getValue()});
  for (auto [input, offset] : llvm::zip(getMoving(), getOffsets())) accesses[input].offset = offset;
  return accesses;
}

graph::Layout CustomCallOp::getResultLayout(unsigned result) {
  if (!getResultLayouts()) return graph::Layout::dense(type_of(getResult(result)).sizes);
  return mlir::cast<LayoutAttr>(getResultLayoutsAttr()[result]).getValue();
}

graph::Call CustomCallOp::getCall() {
  graph::Call call{.name = getCallee().str(), .attributes = from_dictionary(getOptionsAttr())};
  for (const Access& input : getInputAccesses()) call.operands.push_back(buffer_of(input));
  for (const mlir::OpResult result : getResults()) {
    call.results.push_back(
        buffer_of({.tensor = result, .layout = getResultLayout(result.getResultNumber())}));
    call.results.back().is_tied = tie_of(result) != nullptr;
  }
  return call;
}

}  // namespace tarry::ir
