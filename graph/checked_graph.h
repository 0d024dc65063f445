#pragma once

#include <optional>
#include <span>
#include <vector>

#include "graph/graph.h"
#include "graph/named_attributes.h"

namespace tarry::graph {

/// Builds a graph from parts that nothing vouches for. It throws at one that breaks a rule.
class CheckedGraph {
 public:
  /// The same graph, if it is valid. It trusts only the lengths of the lists in the attributes.
  static Graph copy_of(const Graph& graph);

  NodeId size() const { return graph_.size(); }
  NodeId add(Op op, std::span<const Type> results, Operands operands,
             const NamedAttributes& attributes);
  void add_input(NodeId node, bool donor, bool superseded);
  void add_output(NodeId node, std::optional<uint32_t> previous);
  Graph finish() && { return std::move(graph_); }

 private:
  Graph graph_;
  /// For each input, whether an output replaces it.
  std::vector<bool> is_replaced_;
};

}  // namespace tarry::graph
