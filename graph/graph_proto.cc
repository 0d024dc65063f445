#include "graph/graph_proto.h"

#include <algorithm>
#include <vector>

#include "graph/fail.h"
#include "graph/graph_upgrade.h"
#include "graph/op_attributes.h"

namespace tarry::graph {
namespace {

using StoredNode = proto::Graph::Node;

/// Reads one op, whose operands are already in the graph.
class NodeReader {
 public:
  NodeReader(Graph& graph, const StoredNode& stored)
      : graph_(graph), attributes_(from_proto(stored.attribute())) {
    const std::optional<Op> op = op_named(stored.op());
    if (!op) fail("unknown op '{}'", stored.op());
    op_ = *op;
    for (const proto::Graph::Type& result : stored.results()) {
      const Dims sizes = as_span(result.sizes());
      check_sizes(name(), sizes);
      if (numel(sizes) == 0) fail("{}: the shape {} is empty", name(), sizes);
      results_.push_back({.dtype = stored_dtype(result.dtype()), .sizes = sizes});
    }
    if (results_.empty() ||
        (results_.size() > 1 && op_ != Op::Attention && info(op_).kind != Kind::Routine))
      fail("{}: it cannot have {} results", name(), results_.size());
    read_operands(stored);
  }

  NodeId add() {
    return with_attributes_of(op_, [&]<typename Attributes>(const Attributes&) {
      return add(from_named<Attributes>(name(), attributes_));
    });
  }

 private:
  std::string_view name() const { return info(op_).name; }
  const Type& result() const { return results_.front(); }

  void read_operands(const StoredNode& stored) {
    const size_t count = stored.operands_size();
    const size_t arity = info(op_).arity;
    const bool has_offset = info(op_).kind == Kind::Strided && count == arity + 1;
    if (count != arity && !has_offset && op_ != Op::Attention && op_ != Op::Scan)
      fail("{}: expected {} operands, got {}", name(), arity, count);
    for (const NodeId operand : stored.operands()) {
      if (operand >= graph_.size()) fail("{}: operand {} is not an earlier node", name(), operand);
      if ((graph_.node(operand).op == Op::Offset) != (has_offset && types_.size() == arity))
        fail("{}: an offset belongs last among the operands of a view or an update", name());
      operands_.push_back(operand);
      types_.push_back(graph_.type(operand));
    }
  }

  template <typename Attributes>
  NodeId add(const Attributes& attributes) {
    check(attributes);
    const NodeId first = graph_.add(op_, result().dtype, result().sizes, operands_, attributes);
    for (const Type& more : std::span(results_).subspan(1))
      graph_.add_result(more.dtype, more.sizes);
    return first;
  }

  NodeId add(const StridedAttributes& attributes) {
    const Dims sizes = op_ == Op::View ? result().sizes : types_[1].sizes;
    Layout layout{.sizes = sizes, .strides = attributes.strides, .offset = attributes.offset};
    // No rule bounds the stride of an axis of size one, so nothing may compute with it.
    for (size_t axis = 0; axis < std::min(sizes.size(), layout.strides.size()); ++axis) {
      if (sizes[axis] == 1) layout.strides[axis] = 0;
    }
    if (op_ == Op::View) {
      check_view(types_[0], layout);
      expect_type({.dtype = types_[0].dtype, .sizes = sizes});
    } else {
      check_update(types_[0], types_[1], layout);
      expect_type(types_[0]);
    }
    return graph_.add_strided(op_, result().dtype, result().sizes, operands_, layout);
  }

  void check(NoAttributes) const {
    if (info(op_).kind == Kind::Source) return check_domain(name(), op_, result().dtype);
    check_elementwise(op_, types_, result());
    if (op_ == Op::Philox) expect_type({.dtype = kInt64, .sizes = result().sizes});
  }

  void check(ConstantAttributes constant) const {
    // A kernel holds the narrow dtypes in wider registers, and trusts them to be in range.
    const Dtype dtype = result().dtype;
    if (!is_float(dtype) && rounded(constant.value, dtype) != constant.value)
      fail("{}: {} is no value of {}", name(), constant.value, dtype);
  }

  void check(OffsetAttributes offset) const {
    expect_type({.dtype = kInt64});
    if (offset.multiple < 0) fail("{}: the multiple {} is negative", name(), offset.multiple);
  }

  void check(IndexedAttributes indexed) const {
    expect_type(op_ == Op::Gather
                    ? gather_type(name(), types_[0], types_[1], indexed.axis)
                    : scatter_type(name(), op_, types_[0], types_[1], types_[2], indexed.axis));
  }

  void check(Precision precision) const {
    expect_type(
        {.dtype = result().dtype, .sizes = matmul_type(name(), types_[0], types_[1]).sizes});
    check_precision(name(), types_[0].dtype, precision, result().dtype);
  }

  void check(const Convolution& form) const { form.check(name(), types_[0], types_[1], result()); }

  void check(const Attention& form) const {
    if (form.result_types(name(), types_) != results_)
      fail("{}: the results do not fit the operands", name());
  }

  void check(const Routine& form) const {
    if (form.result_types(op_, types_) != results_)
      fail("{}: the results do not fit the operands", name());
  }
  void check(Sort form) const { form.check(name(), types_[0], result()); }
  void check(Scan form) const { expect_type(form.result_type(name(), types_)); }

  void check(Collective form) const {
    form.op = op_;
    form.check(types_[0], result());
    if (graph_.node(operands_[1]).op != Op::Scalar || types_[1] != Type{.dtype = kInt64})
      fail("{}: the tag must be one run-time int64", name());
  }

  void check(ReductionAttributes axes) const {
    expect_type(reduce_type(name(), op_, types_[0], axes.first, axes.last));
  }

  void expect_type(const Type& expected) const {
    if (result() == expected) return;
    fail("{}: the result must be {}{}, got {}{}", name(), expected.dtype, expected.sizes,
         result().dtype, result().sizes);
  }

  Graph& graph_;
  NamedAttributes attributes_;
  Op op_;
  std::vector<Type> results_;
  std::vector<NodeId> operands_;
  std::vector<Type> types_;
};

void read_outputs(const proto::Graph& stored, Graph& graph) {
  std::vector<bool> replaced(graph.inputs().size());
  for (const proto::Graph::Output& output : stored.outputs()) {
    if (output.node() >= graph.size() || graph.node(output.node()).op == Op::Offset) {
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

void store(const NamedAttributes& attributes, StoredAttributes& stored) {
  for (const auto& [name, value] : attributes) {
    proto::Attribute& out = *stored.Add();
    out.set_name(name);
    if (const auto* flag = std::get_if<bool>(&value)) out.set_flag(*flag);
    if (const auto* integer = std::get_if<int64_t>(&value)) out.set_integer(*integer);
    if (const auto* text = std::get_if<std::string>(&value)) out.set_text(*text);
    if (const auto* list = std::get_if<Dims>(&value))
      out.mutable_integers()->mutable_values()->Add(list->begin(), list->end());
  }
}

NamedAttributes from_proto(const StoredAttributes& stored) {
  const auto value_of = [](const proto::Attribute& attribute) -> NamedAttribute::Value {
    if (attribute.has_flag()) return attribute.flag();
    if (attribute.has_integer()) return attribute.integer();
    if (attribute.has_integers()) return Dims(as_span(attribute.integers().values()));
    if (attribute.has_text()) return attribute.text();
    fail("the attribute '{}' has no value", attribute.name());
  };
  NamedAttributes attributes;
  for (const proto::Attribute& each : stored) attributes.push_back({each.name(), value_of(each)});
  return attributes;
}

Dtype stored_dtype(const std::string& name) {
  const std::optional<Dtype> dtype = dtype_named(name);
  if (!dtype) fail("unknown dtype '{}'", name);
  return *dtype;
}

proto::Graph to_proto(const Graph& graph) {
  proto::Graph stored;
  stored.set_format_version(kGraphFormatVersion);
  std::vector<StoredNode*> ops(graph.size());
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph.node(id);
    if (node.result == 0) {
      StoredNode& out = *(ops[id] = stored.add_nodes());
      out.set_op(std::string(info(node.op).name));
      out.mutable_operands()->Add(graph.operands(id).begin(), graph.operands(id).end());
      with_attributes_of(node.op, [&]<typename Attributes>(const Attributes&) {
        store(to_named(graph.attributes<Attributes>(id)), *out.mutable_attribute());
      });
    }
    proto::Graph::Type& result = *ops[graph.first_result(id)]->add_results();
    result.set_dtype(std::string(info(node.dtype).name));
    result.mutable_sizes()->Add(graph.sizes(id).begin(), graph.sizes(id).end());
  }
  for (const Input& input : graph.inputs()) {
    ops[input.node]->set_donor(input.donor != 0);
    ops[input.node]->set_superseded(input.superseded != 0);
  }
  for (const Output& output : graph.outputs()) {
    proto::Graph::Output& out = *stored.add_outputs();
    out.set_node(output.node);
    if (output.previous != kNone) out.set_previous(output.previous);
  }
  return stored;
}

Graph from_proto(const proto::Graph& stored) {
  if (stored.format_version() == 1) return from_proto(upgrade_from_version_1(stored));
  if (stored.format_version() == 2) return from_proto(upgrade_from_version_2(stored));
  // Versions 4 and 5 only added ops, and let a collective have a result of another size.
  if (stored.format_version() < 3 || stored.format_version() > kGraphFormatVersion) {
    fail("graph: format version {} is not supported; this build reads up to version {}",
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
