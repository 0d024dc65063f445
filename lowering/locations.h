#pragma once

#include <mlir/IR/Location.h>

#include "graph/graph.h"

// An op's location is the node of the graph that it came from, and a fusion has those of all its
// ops. So a report can lead from a step back to the user's line.

namespace tarry::lowering {

inline mlir::Location location_of(graph::NodeId node, mlir::MLIRContext* context) {
  return mlir::OpaqueLoc::get(node, mlir::TypeID::get<graph::Graph>(),
                              mlir::UnknownLoc::get(context));
}

template <typename Visit>
void for_each_node(mlir::Location location, const Visit& visit) {
  if (const auto node = mlir::dyn_cast<mlir::OpaqueLoc>(location)) {
    visit(static_cast<graph::NodeId>(node.getUnderlyingLocation()));
  } else if (const auto fused = mlir::dyn_cast<mlir::FusedLoc>(location)) {
    for (const mlir::Location each : fused.getLocations()) for_each_node(each, visit);
  }
}

}  // namespace tarry::lowering
