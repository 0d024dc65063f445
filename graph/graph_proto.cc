#include "graph/graph_proto.h"

#include <vector>

#include "graph/checked_graph.h"
#include "graph/fail.h"
#include "graph/graph_upgrade.h"
#include "graph/op_attributes.h"

namespace tarry::graph {
namespace {

using StoredNode = proto::Graph::Node;

void read_node(const StoredNode& stored, CheckedGraph& graph) {
  const std::optional<Op> op = op_named(stored.op());
  if (!op) fail("unknown op '{}'", stored.op());
  std::vector<Type> results;
  results.reserve(stored.results_size());
  for (const proto::Graph::Type& result : stored.results())
    results.push_back({.dtype = stored_dtype(result.dtype()), .sizes = as_span(result.sizes())});
  const NodeId id = graph.add(
      *op, results, {stored.operands().data(), static_cast<size_t>(stored.operands_size())},
      from_proto(stored.attribute()));
  if (op == Op::Input) graph.add_input(id, stored.donor(), stored.superseded());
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

void store(const Graph& graph, proto::Graph& stored) {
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
}

Graph from_proto(const proto::Graph& stored) {
  if (stored.format_version() == 1) return from_proto(upgrade_from_version_1(stored));
  if (stored.format_version() == 2) return from_proto(upgrade_from_version_2(stored));
  // Versions 4 to 6 only added ops, and let a collective have a result of another size.
  if (stored.format_version() < 3 || stored.format_version() > kGraphFormatVersion) {
    fail("graph: format version {} is not supported; this build reads up to version {}",
         stored.format_version(), kGraphFormatVersion);
  }
  CheckedGraph graph;
  for (const StoredNode& node : stored.nodes()) {
    try {
      read_node(node, graph);
    } catch (const Error& error) {
      fail("graph: node {}: {}", graph.size(), error.what());
    }
  }
  for (const proto::Graph::Output& output : stored.outputs())
    graph.add_output(output.node(),
                     output.has_previous() ? std::optional(output.previous()) : std::nullopt);
  return std::move(graph).finish();
}

}  // namespace tarry::graph
