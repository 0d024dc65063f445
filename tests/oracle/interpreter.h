#pragma once

#include <span>
#include <vector>

#include "graph/graph.h"

namespace tarry::oracle {

/// A value's elements in row-major order.
using Value = std::vector<graph::Word>;

/// What a graph means: one node at a time, one element at a time, each into fresh memory. Floats
/// are worked out in double precision and rounded once per node.
std::vector<Value> interpret(const graph::Graph& graph, std::span<const Value> inputs,
                             std::span<const graph::Word> scalars);

enum class Floats : bool { Rounded, AllDouble };

/// The same, for every node and not only the outputs.
std::vector<Value> interpret_nodes(const graph::Graph& graph, std::span<const Value> inputs,
                                   std::span<const graph::Word> scalars,
                                   Floats floats = Floats::Rounded);

/// One node that is no argument of the graph, from any values of its sources, and not rounded.
Value evaluate(const graph::Graph& graph, graph::NodeId id, std::span<const Value* const> sources);

}  // namespace tarry::oracle
