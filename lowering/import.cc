#include "lowering/import.h"

#include <vector>

#include "graph/attention.h"
#include "graph/routine.h"
#include "graph/scan.h"
#include "graph/sort.h"
#include "lowering/locations.h"
#include "mlir_dialect/annotations.h"
#include "mlir_dialect/calls.h"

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
      if (values_[id]) continue;
      builder_.setLoc(location_of(id, builder_.getContext()));
      values_[id] = import(id);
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

  mlir::Value import_attention(NodeId id, mlir::ValueRange inputs) {
    llvm::SmallVector<mlir::Type> types;
    for (const NodeId result : graph_.results(id)) types.push_back(type_of(result));
    const auto form = graph_.attributes<graph::Attention>(id);
    return ir::AttentionOp::create(builder_, types, inputs, form.causal, form.drops,
                                   form.precision.tf32, form.backward)
        .getResult(0);
  }

  /// Every target calls a library for it, and no pass looks into it.
  mlir::Value import_routine(NodeId id, mlir::ValueRange inputs) {
    graph::Call call{.name = std::string(graph::info(graph_.node(id).op).name),
                     .attributes = graph::to_named(graph_.attributes<graph::Routine>(id))};
    llvm::SmallVector<mlir::Type> types;
    for (const NodeId result : graph_.results(id)) {
      types.push_back(type_of(result));
      call.results.push_back(graph::Call::Buffer::dense(graph_.type(result)));
    }
    const auto whole = [](mlir::Value input) {
      return ir::Access{.tensor = input, .layout = graph::Layout::dense(ir::type_of(input).sizes)};
    };
    return ir::CustomCallOp::create(builder_, types, call, llvm::map_to_vector(inputs, whole),
                                    mlir::ValueRange())
        .getResult(0);
  }

  mlir::Value import_collective(NodeId id, mlir::ValueRange in) {
    const graph::Collective form = graph_.collective(id);
    auto start = ir::CollectiveOp::create(
        builder_, form.is_in_place() ? type_of(id) : in[0].getType(),
        form.is_in_place() ? mlir::Type() : type_of(id), graph::info(form.op).name, form.parameter,
        in[0], in[1].getDefiningOp<ir::SplatOp>().getScalar(), form.ranks);
    return ir::AwaitOp::create(builder_, start.getOutcome(),
                               form.is_in_place() ? mlir::Value() : start.getHeld());
  }

  mlir::Value import_indexed(NodeId id, mlir::ValueRange in) {
    const Op op = graph_.node(id).op;
    const int64_t axis = graph_.attributes<graph::IndexedAttributes>(id).axis;
    if (op == Op::Gather) return ir::GatherOp::create(builder_, type_of(id), in[0], in[1], axis);
    return ir::ScatterOp::create(builder_, in[0], in[1], in[2], axis, op == Op::ScatterAdd);
  }

  mlir::Value import(NodeId id) {
    const graph::Node& node = graph_.node(id);
    if (node.result > 0)
      return values_[graph_.first_result(id)].getDefiningOp()->getResult(node.result);

    const graph::OpInfo& op = graph::info(node.op);
    const mlir::RankedTensorType type = type_of(id);
    const auto in =
        llvm::map_to_vector<3>(graph_.operands(id), [&](NodeId each) { return values_[each]; });
    if (graph::is_elementwise(node.op)) return ir::MapOp::create(builder_, type, node.op, in);
    if (op.kind == Kind::Indexed) return import_indexed(id, in);
    if (op.kind == Kind::Routine) return import_routine(id, in);
    if (op.kind == Kind::Reduction) {
      const auto [first, last] = graph_.attributes<graph::ReductionAttributes>(id);
      return ir::ReduceOp::create(builder_, type, op.name, in[0], first, last);
    }
    if (op.kind == Kind::Collective) return import_collective(id, in);
    const mlir::Value offset = in.size() > op.arity ? in.back() : mlir::Value();
    switch (node.op) {
      case Op::Scalar:
        return ir::SplatOp::create(builder_, type, add_argument(type.getElementType()));
      case Op::Offset: {
        const int64_t multiple = graph_.attributes<graph::OffsetAttributes>(id).multiple;
        return add_argument(
            builder_.getI64Type(),
            builder_.getNamedAttr(ir::kMultipleOf, builder_.getI64IntegerAttr(multiple)));
      }
      case Op::Constant:
        return ir::ConstantOp::create(
            builder_, ir::literal(type, graph_.attributes<graph::ConstantAttributes>(id).value));
      case Op::Iota:
        return ir::IotaOp::create(builder_, type);
      case Op::View:
        return ir::ViewOp::create(builder_, in[0], graph_.layout(id), offset);
      case Op::Update:
        return ir::UpdateOp::create(builder_, in[0], in[1],
                                    builder_.getAttr<ir::LayoutAttr>(graph_.layout(id)), offset);
      case Op::Matmul:
        return ir::MatmulOp::create(builder_, type, in[0], in[1], mlir::Value(),
                                    graph_.attributes<graph::Precision>(id).tf32);
      case Op::Convolve:
        return ir::ConvolutionOp::create(
            builder_, type, in[0], in[1],
            ir::to_dictionary(builder_.getContext(), graph::to_named(graph_.convolution(id))));
      case Op::Attention:
        return import_attention(id, in);
      case Op::Sort: {
        const auto [axis, descending] = graph_.attributes<graph::Sort>(id);
        return ir::SortOp::create(builder_, type, in[0], axis, descending);
      }
      case Op::Scan: {
        const auto [combiner, axis] = graph_.attributes<graph::Scan>(id);
        return ir::ScanOp::create(builder_, type, enumerator_names(combiner)[combiner], in[0],
                                  in.size() > 1 ? in[1] : mlir::Value(), axis);
      }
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
