#include "graph/graph_proto.h"

#include <algorithm>
#include <vector>

#include "graph/attention.h"
#include "graph/collective.h"
#include "graph/convolution.h"
#include "graph/fail.h"

namespace tarry::graph {
namespace {

using StoredNode = proto::Graph::Node;

/// Reads one node, whose operands are already in the graph.
class NodeReader {
 public:
  NodeReader(Graph& graph, const StoredNode& stored)
      : graph_(graph), stored_(stored), attributes_(as_span(stored.attributes())) {
    const std::optional<Op> op = op_named(stored.op());
    if (!op) fail("unknown op '{}'", stored.op());
    const std::optional<Dtype> dtype = dtype_named(stored.dtype());
    if (!dtype) fail("unknown dtype '{}'", stored.dtype());
    op_ = *op;
    type_ = {.dtype = *dtype, .sizes = as_span(stored.sizes())};
    check_sizes(name(), type_.sizes);
    if (type_.numel() == 0) fail("{}: the shape {} is empty", name(), type_.sizes);
    read_operands();
  }

  NodeId add() {
    switch (info(op_).kind) {
      case Kind::Source:
        expect_attributes(op_ == Op::Constant || op_ == Op::Offset ? 1 : 0);
        check_source();
        break;
      case Kind::Strided:
        return add_strided();
      case Kind::Indexed:
        expect_attributes(1);
        expect_type(op_ == Op::Gather ? gather_type(name(), types_[0], types_[1], attributes_[0])
                                      : scatter_type(name(), op_, types_[0], types_[1], types_[2],
                                                     attributes_[0]));
        if (stored_.caller().find('\0') != std::string::npos)
          fail("{}: the caller's name has a zero byte", name());
        return graph_.add_indexed(op_, type_, operands_, attributes_[0], stored_.caller());
      case Kind::Product:
        expect_attributes(1);
        expect_type(matmul_type(name(), types_[0], types_[1]));
        break;
      case Kind::Window:
        check_domain(name(), op_, type_.dtype);
        for (const Type& operand : types_)
          expect_type({.dtype = operand.dtype, .sizes = type_.sizes});
        Convolution::of(attributes_, types_[0].sizes, types_[1].sizes, type_.sizes).check(name());
        break;
      case Kind::Attention:
        expect_attributes(Attention().attributes().size());
        expect_type(attention_results(operands_, attributes_).front());
        break;
      case Kind::List:
        expect_attributes(op_ == Op::Result ? 1 : 0);
        if (op_ == Op::Result) check_result();
        break;
      case Kind::Collective:
        expect_attributes(1);
        Collective{.op = op_, .parameter = attributes_[0]}.check(type_.dtype);
        expect_type(types_[0]);
        if (graph_.node(operands_[1]).op != Op::Scalar || types_[1] != Type{.dtype = kInt64})
          fail("{}: the ticket must be one run-time int64", name());
        break;
      case Kind::Reduction:
        expect_attributes(2);
        expect_type(reduce_type(name(), op_, types_[0], attributes_[0], attributes_[1]));
        break;
      default:
        expect_attributes(0);
        check_elementwise(op_, types_, type_);
        if (op_ == Op::Philox) expect_type({.dtype = kInt64, .sizes = type_.sizes});
    }
    return graph_.add(op_, type_.dtype, type_.sizes, operands_, attributes_);
  }

 private:
  std::string_view name() const { return info(op_).name; }

  void read_operands() {
    const size_t count = stored_.operands_size();
    const size_t arity = info(op_).arity;
    const bool takes_list = op_ == Op::Attention || op_ == Op::More;
    const bool has_offset = info(op_).kind == Kind::Strided && count == arity + 1;
    if (count != arity && !has_offset && (op_ != Op::More || count != 2)) {
      fail("{}: expected {} operands, got {}", name(), arity, count);
    }
    for (const NodeId operand : stored_.operands()) {
      if (operand >= graph_.size()) fail("{}: operand {} is not an earlier node", name(), operand);
      if ((graph_.node(operand).op == Op::Offset) != (types_.size() == arity)) {
        fail("{}: an offset belongs last among the operands of a view or an update", name());
      }
      if (graph_.node(operand).op == Op::More && (!takes_list || types_.size() + 1 != arity)) {
        fail("{}: more operands belong last in a list of operands", name());
      }
      operands_[types_.size()] = operand;
      types_.push_back(graph_.type(operand));
    }
  }

  void check_source() const {
    check_domain(name(), op_, type_.dtype);
    if (op_ == Op::Offset) {
      expect_type({.dtype = kInt64});
      if (attributes_[0] < 0) fail("{}: the step {} is negative", name(), attributes_[0]);
    }
    // A kernel holds the narrow dtypes in wider registers, and trusts them to be in range.
    if (op_ == Op::Constant && !is_float(type_.dtype) &&
        rounded(attributes_[0], type_.dtype) != attributes_[0]) {
      fail("{}: {} is no value of {}", name(), attributes_[0], type_.dtype);
    }
  }

  std::vector<Type> attention_results(const Operands& operands,
                                      std::span<const Word> attributes) const {
    std::vector<Type> types;
    for (const NodeId operand : graph_.listed(operands)) types.push_back(graph_.type(operand));
    return Attention::of(attributes).result_types(name(), types);
  }

  void check_result() const {
    const Node& source = graph_.node(operands_[0]);
    const std::vector<Type> results =
        source.op == Op::Attention
            ? attention_results(source.operands, graph_.attributes(operands_[0]))
            : std::vector<Type>();
    if (attributes_[0] < 1 || attributes_[0] >= std::ssize(results)) {
      fail("{}: {} has no result {}", name(), info(source.op).name, attributes_[0]);
    }
    expect_type(results[attributes_[0]]);
  }

  NodeId add_strided() {
    const Dims sizes = op_ == Op::View ? type_.sizes : types_[1].sizes;
    expect_attributes(1 + sizes.size());
    Layout layout{.sizes = sizes, .strides = attributes_.subspan(1), .offset = attributes_[0]};
    // No rule bounds the stride of an axis of size one, so nothing may compute with it.
    for (size_t axis = 0; axis < sizes.size(); ++axis) {
      if (sizes[axis] == 1) layout.strides[axis] = 0;
    }
    if (op_ == Op::View) {
      check_view(types_[0], layout);
      expect_type({.dtype = types_[0].dtype, .sizes = sizes});
    } else {
      check_update(types_[0], types_[1], layout);
      expect_type(types_[0]);
    }
    return graph_.add_strided(op_, type_.dtype, type_.sizes, operands_, layout);
  }

  void expect_attributes(size_t count) const {
    if (attributes_.size() == count) return;
    fail("{}: expected {} attributes, got {}", name(), count, attributes_.size());
  }

  void expect_type(const Type& expected) const {
    if (type_ == expected) return;
    fail("{}: the result must be {}{}, got {}{}", name(), expected.dtype, expected.sizes,
         type_.dtype, type_.sizes);
  }

  Graph& graph_;
  const StoredNode& stored_;
  std::span<const Word> attributes_;
  Op op_;
  Type type_;
  Operands operands_ = operands();
  std::vector<Type> types_;
};

void read_outputs(const proto::Graph& stored, Graph& graph) {
  std::vector<bool> replaced(graph.inputs().size());
  for (const proto::Graph::Output& output : stored.outputs()) {
    if (output.node() >= graph.size() || graph.node(output.node()).op == Op::Offset ||
        graph.node(output.node()).op == Op::More) {
      fail("graph: output {} is not a tensor of the graph", output.node());
    }
    const uint32_t previous = output.has_previous() ? output.previous() : kNone;
    if (output.has_previous()) {
      if (previous >= replaced.size() || replaced[previous] ||
          graph.type(graph.inputs()[previous].node).bytes() != graph.type(output.node()).bytes()) {
        fail("graph: output {} cannot replace input {}", output.node(), previous);
      }
      replaced[previous] = true;
    }
    graph.add_output(output.node(), previous);
  }
}

}  // namespace

proto::Graph to_proto(const Graph& graph) {
  proto::Graph stored;
  stored.set_format_version(kGraphFormatVersion);
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph.node(id);
    StoredNode& out = *stored.add_nodes();
    out.set_op(std::string(info(node.op).name));
    out.set_dtype(std::string(info(node.dtype).name));
    for (const int64_t size : graph.sizes(id)) out.add_sizes(size);
    for (const NodeId operand : node.operands) {
      if (operand != kNone) out.add_operands(operand);
    }
    std::span<const Word> attributes = graph.attributes(id);
    if (info(node.op).kind == Kind::Indexed) {
      out.set_caller(graph.caller(id));
      attributes = attributes.first(1);
    }
    for (const Word attribute : attributes) out.add_attributes(attribute);
  }
  for (const Input& input : graph.inputs()) {
    proto::Graph::Node& node = *stored.mutable_nodes(static_cast<int>(input.node));
    node.set_donor(input.donor != 0);
    node.set_superseded(input.superseded != 0);
  }
  for (const Output& output : graph.outputs()) {
    proto::Graph::Output& out = *stored.add_outputs();
    out.set_node(output.node);
    if (output.previous != kNone) out.set_previous(output.previous);
  }
  return stored;
}

Graph from_proto(const proto::Graph& stored) {
  if (stored.format_version() != kGraphFormatVersion) {
    fail("graph: format version {} is not supported; this build reads version {}",
         stored.format_version(), kGraphFormatVersion);
  }
  Graph graph;
  for (const StoredNode& node : stored.nodes()) {
    try {
      const NodeId id = NodeReader(graph, node).add();
      if (graph.node(id).op == Op::Input) graph.add_input(id, node.donor(), node.superseded());
    } catch (const Error& error) {
      fail("graph: node {}: {}", graph.size(), error.what());
    }
  }
  read_outputs(stored, graph);
  return graph;
}

}  // namespace tarry::graph
