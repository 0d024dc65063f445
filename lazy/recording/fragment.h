#pragma once

#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "graph/graph.h"
#include "lazy/recording/check.h"
#include "lazy/recording/generator.h"
#include "lazy/recording/known_values.h"
#include "tarry/tensor.h"

namespace tarry::lazy {

class Session;

/// A run of ops that was recorded once, and can be added to any recording for other arguments.
/// Its nodes join those around them, so the cut makes the graph that recording the ops would make.
struct Fragment {
  /// A Scalar that is to be a seed, or the counter that lies `step` past a state's.
  struct Draw {
    graph::NodeId node;
    /// Which of the states that a replay is given.
    uint32_t state;
    bool is_seed;
    uint64_t step;
  };

  /// Adds the nodes to this thread's recording, and returns a new tensor for each result. There is
  /// one of the `arguments` for each of the `parameters`, with as many elements. It throws a
  /// DataError if the host knows that they fail a check.
  std::vector<Tensor> replay(Session& session, std::span<const Tensor> arguments,
                             std::span<const RandomState> states) const;

  /// As on a tape. It starts with an Input for each of the parameters, and then of the constants.
  graph::Graph graph;
  /// For each, its place among those that the capture offered.
  std::vector<size_t> parameters;
  /// What was uploaded during the capture.
  std::vector<Tensor> constants;
  std::vector<graph::NodeId> results;
  /// The next three are in the order of their nodes.
  std::vector<Draw> draws;
  std::vector<Check> checks;
  std::vector<std::pair<graph::NodeId, Bounds>> guarantees;
};

}  // namespace tarry::lazy
