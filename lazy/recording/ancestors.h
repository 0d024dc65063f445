#pragma once

#include "graph/graph.h"

namespace tarry::lazy {

/// Gives `mark` to all that the nodes which have it are computed from. An op's first result stands
/// for all of its results.
template <typename Marks>
void mark_ancestors(const graph::Graph& tape, Marks& marks, typename Marks::value_type mark) {
  for (graph::NodeId id = tape.size(); id-- > 0;) {
    if (marks[id] != mark) continue;
    if (tape.node(id).result > 0) marks[tape.first_result(id)] = mark;
    for (const graph::NodeId operand : tape.operands(id)) marks[operand] = mark;
  }
}

}  // namespace tarry::lazy
