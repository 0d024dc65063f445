#include "lowering/import.h"

#include <vector>

#include "graph/attention.h"
#include "mlir_dialect/annotations.h"

namespace tarry::lowering {
namespace {

using graph::Kind;
using graph::NodeId;
using graph::Op;

class Importer {
 public:
  Importer(const graph::Graph& graph, mlir::MLIRContext& context)
      : graph_(graph), builder_(mlir::UnknownLoc::get(&context), &context), values_(graph.size()) {}

  mlir::func::FuncOp run() {
    auto function = mlir::func::FuncOp::create(builder_, "step", builder_.getFunctionType({}, {}));
    block_ = function.addEntryBlock();
    builder_.setInsertionPointToEnd(block_);

    for (const graph::Input& input : graph_.inputs()) {
      mlir::NamedAttrList marks;
      if (input.donor != 0) marks.set(ir::kDonor, builder_.getUnitAttr());
      if (input.superseded != 0) marks.set(ir::kSuperseded, builder_.getUnitAttr());
      values_[input.node] = add_argument(type_of(input.node), marks);
    }
    for (NodeId id = 0; id < graph_.size(); ++id) {
      if (!values_[id]) values_[id] = import(id);
    }

    llvm::SmallVector<mlir::Value> outputs;
    llvm::SmallVector<mlir::DictionaryAttr> output_attributes;
    for (const graph::Output& output : graph_.outputs()) {
      outputs.push_back(values_[output.node]);
      mlir::NamedAttrList marks;
      if (output.previous != graph::kNone) {
        marks.set(ir::kPrevious, builder_.getI64IntegerAttr(output.previous));
      }
      output_attributes.push_back(builder_.getDictionaryAttr(marks));
    }
    mlir::func::ReturnOp::create(builder_, outputs);
    function.setType(
        builder_.getFunctionType(block_->getArgumentTypes(), mlir::ValueRange(outputs).getTypes()));
    function.setAllArgAttrs(argument_attributes_);
    function.setAllResultAttrs(output_attributes);
    return function;
  }

 private:
  mlir::RankedTensorType type_of(NodeId id) {
    return ir::tensor_type(builder_.getContext(), graph_.type(id));
  }

  mlir::Value add_argument(mlir::Type type, llvm::ArrayRef<mlir::NamedAttribute> marks = {}) {
    argument_attributes_.push_back(builder_.getDictionaryAttr(marks));
    return block_->addArgument(type, builder_.getLoc());
  }

  mlir::Value import_attention(NodeId id) {
    llvm::SmallVector<mlir::Value> inputs;
    llvm::SmallVector<graph::Type> types;
    for (const NodeId operand : graph_.listed(graph_.node(id).operands)) {
      inputs.push_back(values_[operand]);
      types.push_back(graph_.type(operand));
    }
    const auto form = graph::Attention::of(graph_.attributes(id));
    const auto results = llvm::map_to_vector(form.result_types("attention", types),
                                             [&](const graph::Type& type) -> mlir::Type {
                                               return ir::tensor_type(builder_.getContext(), type);
                                             });
    return ir::AttentionOp::create(builder_, results, inputs, form.causal, form.drops, form.tf32,
                                   form.backward)
        .getResult(0);
  }

  mlir::Value import(NodeId id) {
    const graph::Node& node = graph_.node(id);
    const graph::OpInfo& op = graph::info(node.op);
    const mlir::RankedTensorType type = type_of(id);
    const std::span<const graph::Word> attributes = graph_.attributes(id);
    std::array<mlir::Value, 3> in;
    for (auto [value, operand] : llvm::zip(in, node.operands)) {
      if (operand != graph::kNone) value = values_[operand];
    }

    if (graph::is_elementwise(node.op)) {
      return ir::MapOp::create(builder_, type, node.op, llvm::ArrayRef(in).take_front(op.arity));
    }
    if (op.kind == Kind::Reduction) {
      return ir::ReduceOp::create(builder_, type, op.name, in[0], attributes[0], attributes[1]);
    }
    if (op.kind == Kind::Collective) {
      const mlir::Value ticket = in[1].getDefiningOp<ir::SplatOp>().getScalar();
      return ir::AwaitOp::create(builder_, ir::CollectiveOp::create(builder_, type, op.name,
                                                                    attributes[0], in[0], ticket));
    }
    switch (node.op) {
      case Op::Scalar:
        return ir::SplatOp::create(builder_, type, add_argument(type.getElementType()));
      case Op::Offset:
        return add_argument(
            builder_.getI64Type(),
            builder_.getNamedAttr(ir::kMultipleOf, builder_.getI64IntegerAttr(attributes[0])));
      case Op::Constant:
        return ir::ConstantOp::create(builder_, ir::literal(type, attributes[0]));
      case Op::Iota:
        return ir::IotaOp::create(builder_, type);
      case Op::View:
        return ir::ViewOp::create(builder_, in[0], graph_.layout(id), in[1]);
      case Op::Update:
        return ir::UpdateOp::create(builder_, in[0], in[1],
                                    builder_.getAttr<ir::LayoutAttr>(graph_.layout(id)), in[2]);
      case Op::Gather:
        return ir::GatherOp::create(builder_, type, in[0], in[1], attributes[0], graph_.caller(id));
      case Op::Scatter:
      case Op::ScatterAdd:
        return ir::ScatterOp::create(builder_, in[0], in[1], in[2], attributes[0],
                                     graph_.caller(id), node.op == Op::ScatterAdd);
      case Op::Convolve:
        return ir::ConvolutionOp::create(builder_, type, in[0],
                                         ir::to_array(ir::type_of(in[0]).sizes), in[1],
                                         ir::to_array(ir::type_of(in[1]).sizes),
                                         llvm::ArrayRef(attributes.data(), attributes.size()));
      case Op::Attention:
        return import_attention(id);
      case Op::More:
        return nullptr;
      case Op::Result:
        return in[0].getDefiningOp()->getResult(attributes[0]);
      case Op::Matmul:
        return ir::MatmulOp::create(builder_, type, in[0], in[1], mlir::Value(),
                                    attributes[0] != 0);
      default:
        llvm::report_fatal_error("a primitive has no op in the dialect");
    }
  }

  const graph::Graph& graph_;
  mlir::ImplicitLocOpBuilder builder_;
  mlir::Block* block_ = nullptr;
  std::vector<mlir::Value> values_;
  llvm::SmallVector<mlir::DictionaryAttr> argument_attributes_;
};

}  // namespace

mlir::OwningOpRef<mlir::ModuleOp> import_graph(const graph::Graph& graph, bool donate,
                                               mlir::MLIRContext& context) {
  context.loadDialect<ir::TarryDialect, mlir::func::FuncDialect>();
  mlir::OwningOpRef module = mlir::ModuleOp::create(mlir::UnknownLoc::get(&context));
  const mlir::func::FuncOp function = Importer(graph, context).run();
  if (!donate) function->setAttr(ir::kDonationOff, mlir::UnitAttr::get(&context));
  module->push_back(function);
  return module;
}

}  // namespace tarry::lowering
