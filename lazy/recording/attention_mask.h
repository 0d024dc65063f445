#pragma once

#include "graph/graph.h"

namespace tarry::lazy {

/// What hides attention's scores.
struct AttentionMask {
  bool causal = false;
  /// Of the scores' shape.
  graph::NodeId node = graph::kNone;
};

/// The same mask, with the comparisons of positions in it decided. If it hides every later key,
/// that part of it becomes `causal`, and what is left is often only a row of padding for each
/// sample.
///
/// Models build masks from `arange` and plain numbers. Those are run-time scalars to the compiler,
/// so only the tape can tell this.
AttentionMask simplified(graph::Graph& tape, AttentionMask mask);

}  // namespace tarry::lazy
