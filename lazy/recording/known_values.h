#pragma once

#include <memory>
#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "graph/graph.h"
#include "lazy/recording/bounds.h"

namespace tarry::lazy {

using Elements = std::shared_ptr<const std::vector<graph::Word>>;

/// What the host knows of a value without asking the device.
struct Known {
  /// Of an upload. Null if it is of a kind that no check is likely to ask about.
  static std::shared_ptr<const Known> of(Dtype dtype, std::span<const std::byte> data);

  /// Meaningless for floats.
  Bounds bounds;
  /// Null unless every element is known.
  Elements elements;
};

/// Works out, when asked, what the host knows of the nodes of a tape. Elements stay known through
/// the ops that only move, select, compare or convert them, and bounds through arithmetic too.
class KnownValues {
 public:
  /// For an input, or for a result whose op knows more than its primitives show.
  void assume(graph::NodeId node, const Known& known);

  /// Those that `assume` was given for the node, if any.
  std::optional<Bounds> assumed_bounds(graph::NodeId node) const;

  Bounds bounds(const graph::Graph& tape, graph::NodeId node) { return facts(tape, node).bounds; }
  /// Null if they are not known.
  Elements elements(const graph::Graph& tape, graph::NodeId node);

  /// What is worth keeping of an output once its tape is gone, or null.
  std::shared_ptr<const Known> summary(const graph::Graph& tape, graph::NodeId node,
                                       bool is_update);

  void clear() {
    if (!facts_.empty()) facts_.clear();
  }

 private:
  struct Facts : Known {
    /// How many elements the host would compute to have its own. Negative if it cannot.
    int64_t work = -1;
    bool is_assumed = false;
  };
  using Computed = std::unordered_map<graph::NodeId, Elements>;

  const Facts& facts(const graph::Graph& tape, graph::NodeId node, int depth = 0);
  Elements compute(const graph::Graph& tape, graph::NodeId node, Computed& computed) const;

  std::unordered_map<graph::NodeId, Facts> facts_;
};

}  // namespace tarry::lazy
