#pragma once

#include <functional>
#include <span>
#include <string>

#include "executable/entry.h"
#include "graph/graph.h"

namespace tarry::inspection {

/// What a node's attributes say, such as "over axes [1, 2)". It may be empty.
std::string attributes_text(const graph::Graph& graph, graph::NodeId id);

/// One line for each node that `roots` are computed from. `name_of` is asked about each input.
std::string graph_text(const graph::Graph& graph, std::span<const graph::NodeId> roots,
                       const std::function<std::string(graph::NodeId)>& name_of);
/// The whole graph, and then its outputs.
std::string graph_text(const cache::Request& request);

/// For Graphviz. A dashed arrow leads from each output to the input whose buffer it takes.
std::string dot_text(const cache::Entry& entry);

}  // namespace tarry::inspection
