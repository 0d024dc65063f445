// Interval arithmetic over the integer nodes of a tape.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>

#include "graph/graph.h"

namespace tarry::lazy {

/// No element of a value lies outside `[least, greatest]`.
struct Bounds {
  int64_t least = INT64_MAX;
  int64_t greatest = INT64_MIN;

  /// All that a dtype can hold.
  static Bounds of(Dtype dtype);

  static Bounds around(const auto& values) {
    Bounds bounds;
    for (const int64_t value : values) bounds = bounds | Bounds{value, value};
    return bounds;
  }

  bool contains(int64_t value) const { return least <= value && value <= greatest; }
  bool contains(Bounds other) const { return contains(other.least) && contains(other.greatest); }

  friend Bounds operator|(Bounds a, Bounds b) {
    return {std::min(a.least, b.least), std::max(a.greatest, b.greatest)};
  }
};

/// Of a node that is not a float. `of_operand` is asked only for those that matter.
Bounds bounds_of(const graph::Graph& tape, graph::NodeId node,
                 const std::function<Bounds(graph::NodeId)>& of_operand);

}  // namespace tarry::lazy
