#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "graph/dtype_table.h"
#include "graph/hash.h"
#include "graph/layout.h"
#include "graph/op_table.h"
#include "graph/shape_rules.h"

namespace tarry::graph {

using NodeId = uint32_t;
inline constexpr uint32_t kNone = UINT32_MAX;

/// A node's operands; the unused ones are kNone.
using Operands = std::array<NodeId, 3>;

constexpr Operands operands(NodeId a = kNone, NodeId b = kNone, NodeId c = kNone) {
  return {a, b, c};
}

/// Plain data with no padding, so that an array of nodes is hashed and compared as bytes.
struct Node {
  Op op;
  Dtype dtype;
  uint8_t rank;
  uint8_t attribute_count;
  Operands operands;
  /// Where its sizes, then its attributes, start among the graph's words.
  uint32_t first_word;
};

struct Input {
  NodeId node;
  /// Nonzero if nothing outside the graph can reach the buffer after the cut.
  uint16_t donor;
  /// Nonzero if its storage was updated in place and then dropped, so that no output replaces it.
  uint16_t superseded;
};

struct Output {
  NodeId node;
  /// The input that holds the previous value of the same storage, or kNone.
  uint32_t previous;
};

/// Nodes in topological order, in flat arrays. Every value is dense, row-major and not empty.
///
/// A recording is a Graph that is still growing; the cut copies its live part to a canonical one.
/// There, run-time arguments (Scalar and Offset) are numbered in the order of their nodes.
class Graph {
 public:
  NodeId add(Op op, Dtype dtype, std::span<const int64_t> sizes,
             const Operands& operands = graph::operands(), std::span<const Word> attributes = {}) {
    Node& node = nodes_.emplace_back();
    node.op = op;
    node.dtype = dtype;
    node.rank = sizes.size();
    node.attribute_count = attributes.size();
    for (size_t i = 0; i < operands.size(); ++i) node.operands[i] = operands[i];
    node.first_word = words_.size();
    for (const int64_t size : sizes) words_.push_back(size);
    for (const Word attribute : attributes) words_.push_back(attribute);
    return static_cast<NodeId>(nodes_.size() - 1);
  }
  /// Adds a View or an Update.
  NodeId add_strided(Op op, Dtype dtype, const Dims& sizes, const Operands& operands,
                     const Layout& layout);
  /// Adds a gather or a scatter. `caller` is what an index out of range is blamed on.
  NodeId add_indexed(Op op, const Type& type, const Operands& operands, int64_t axis,
                     std::string_view caller);
  /// Three operands that stand for any number, by way of More nodes.
  Operands add_list(std::span<const NodeId> list);

  void add_input(NodeId node, bool donor, bool superseded = false) {
    inputs_.push_back({.node = node, .donor = donor, .superseded = superseded});
  }
  void add_output(NodeId node, uint32_t previous) { outputs_.push_back({node, previous}); }

  /// Empties the graph and keeps its memory.
  void clear();

  NodeId size() const { return static_cast<NodeId>(nodes_.size()); }
  const Node& node(NodeId id) const { return nodes_[id]; }
  std::span<const Input> inputs() const { return inputs_; }
  std::span<const Output> outputs() const { return outputs_; }

  std::span<const int64_t> sizes(NodeId id) const {
    return {words_.data() + nodes_[id].first_word, nodes_[id].rank};
  }
  bool has_sizes(NodeId id, const Dims& expected) const {
    // A predicate keeps this a short loop, where plain equality would call memcmp.
    return std::ranges::equal(sizes(id), expected, [](int64_t a, int64_t b) { return a == b; });
  }
  std::span<const Word> attributes(NodeId id) const {
    return {words_.data() + nodes_[id].first_word + nodes_[id].rank, nodes_[id].attribute_count};
  }
  Type type(NodeId id) const { return {.dtype = nodes_[id].dtype, .sizes = sizes(id)}; }
  /// Of a View or an Update.
  Layout layout(NodeId id) const;
  /// All of them, with those of each More in its place.
  std::vector<NodeId> listed(const Operands& operands) const;

  /// Of a gather or a scatter.
  std::string caller(NodeId id) const;

  Hash hash() const;
  /// Equal for graphs that differ only in sizes, and in the layouts and literals that follow them.
  Hash outline() const;
  friend bool operator==(const Graph& a, const Graph& b);

 private:
  std::array<std::span<const std::byte>, 4> parts() const;

  std::vector<Node> nodes_;
  std::vector<Word> words_;
  std::vector<Input> inputs_;
  std::vector<Output> outputs_;
};

}  // namespace tarry::graph
