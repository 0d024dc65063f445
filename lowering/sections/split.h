#pragma once

#include <cstdint>
#include <vector>

#include "graph/graph.h"

namespace tarry::lowering {

/// A stretch of a larger graph, as a graph of its own. Its inputs are inputs of the whole, or
/// outputs of earlier sections.
struct Section {
  graph::Graph graph;
  /// For each of its nodes, the node of the whole that it is a copy of.
  std::vector<graph::NodeId> origins;
  /// Which outputs of the whole its first outputs are. The rest are only for later sections.
  std::vector<uint32_t> outputs;
};

/// Cuts `whole` before each op whose side differs from that of the op before. `sides` has an entry
/// for each node. The graph has no collectives, and no output that replaces an input.
std::vector<Section> split(const graph::Graph& whole, const std::vector<bool>& sides);

}  // namespace tarry::lowering
