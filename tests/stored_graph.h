#pragma once

#include "graph/graph_proto.h"

namespace tarry::test {

inline proto::Graph to_proto(const graph::Graph& graph) {
  proto::Graph stored;
  graph::store(graph, stored);
  return stored;
}

}  // namespace tarry::test
