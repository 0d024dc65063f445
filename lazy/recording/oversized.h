#pragma once

#include <vector>

#include "graph/graph.h"

namespace tarry::lazy {

/// The nodes to give up, in order, when a graph does not fit in the bytes that are `available`. Its
/// temporaries share one allocation, so this is an estimate, from live ranges in the graph's own
/// order. It is empty if the graph needs no memory.
std::vector<graph::NodeId> oversized_values(const graph::Graph& graph, int64_t available);

}  // namespace tarry::lazy
