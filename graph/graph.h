#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <initializer_list>
#include <ranges>
#include <span>
#include <vector>

#include "graph/attributes.h"
#include "graph/collective.h"
#include "graph/convolution.h"
#include "graph/dtype_table.h"
#include "graph/flat_array.h"
#include "graph/hash.h"
#include "graph/layout.h"
#include "graph/op_table.h"
#include "graph/shape_rules.h"

namespace tarry::graph {

using NodeId = uint32_t;
inline constexpr uint32_t kNone = UINT32_MAX;

/// The operands of an op, borrowed for the length of a call.
struct Operands : std::span<const NodeId> {
  using span::span;
  Operands(std::initializer_list<NodeId> list) : span(list.begin(), list.size()) {}
};

/// One result of an op. An op with several results has a node for each, one after another, and they
/// share its operands and attributes.
///
/// It is plain data with no padding, so that an array of nodes is hashed and compared as bytes.
struct Node {
  Op op;
  Dtype dtype;
  uint8_t rank;
  /// Zero for all but an op's first result.
  uint8_t attribute_words;
  /// Its number among the op's results.
  uint16_t result;
  uint16_t operand_count;
  uint32_t first_operand;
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
  /// Adds an op with its first result. `attributes` has the type that op_attributes.h gives the
  /// op. No argument may point into this graph.
  template <typename Attributes = NoAttributes>
  [[gnu::always_inline]] NodeId add(Op op, Dtype dtype, std::span<const int64_t> sizes,
                                    Operands operands = {}, const Attributes& attributes = {}) {
    const NodeId id = size();
    const auto first_word = static_cast<uint32_t>(words_.size());
    words_.append(sizes);
    size_t attribute_words = 0;
    pack(attributes, [&](std::span<const Word> words) {
      words_.append(words);
      attribute_words += words.size();
    });
    *nodes_.extend(1) = {.op = op,
                         .dtype = dtype,
                         .rank = static_cast<uint8_t>(sizes.size()),
                         .attribute_words = static_cast<uint8_t>(attribute_words),
                         .result = 0,
                         .operand_count = static_cast<uint16_t>(operands.size()),
                         .first_operand = static_cast<uint32_t>(operands_.size()),
                         .first_word = first_word};
    operands_.append(operands);
    return id;
  }
  /// Gives the op that was added last one more result.
  NodeId add_result(Dtype dtype, std::span<const int64_t> sizes);
  /// Adds a View or an Update. `offset` is its last operand, or kNone if it does not move.
  NodeId add_strided(Op op, Dtype dtype, const Dims& sizes, Operands operands, const Layout& layout,
                     NodeId offset = kNone);
  /// Adds a node of another graph, without the last `dropped` words of its attributes. `renumbered`
  /// takes that graph's nodes to this one's.
  [[gnu::always_inline]] NodeId add_copy(const Graph& from, NodeId id,
                                         std::span<const NodeId> renumbered, uint8_t dropped) {
    const Node& original = from.node(id);
    if (original.result > 0) return add_result(original.dtype, from.sizes(id));
    const NodeId copy = size();
    Node& node = *nodes_.extend(1) = original;
    node.attribute_words -= dropped;
    node.first_operand = operands_.size();
    node.first_word = words_.size();
    words_.append({from.words_.data() + original.first_word,
                   size_t{original.rank} + original.attribute_words - dropped});
    for (const NodeId operand : from.operands(id)) *operands_.extend(1) = renumbered[operand];
    return copy;
  }

  /// Makes an Input of a node that has been computed. An op's results become inputs together.
  void replace_by_input(NodeId id) {
    Node& node = nodes_[id];
    node.op = Op::Input;
    node.attribute_words = node.result = node.operand_count = 0;
  }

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
  Type type(NodeId id) const { return {.dtype = nodes_[id].dtype, .sizes = sizes(id)}; }

  std::span<const NodeId> operands(NodeId id) const {
    return {operands_.data() + nodes_[id].first_operand, nodes_[id].operand_count};
  }
  NodeId first_result(NodeId id) const { return id - nodes_[id].result; }
  /// All the results of the op that `id` is a result of.
  std::ranges::iota_view<NodeId, NodeId> results(NodeId id) const;

  std::span<const Word> packed_attributes(NodeId id) const {
    const Node& first = nodes_[first_result(id)];
    return {words_.data() + first.first_word + first.rank, first.attribute_words};
  }
  template <typename Attributes>
  Attributes attributes(NodeId id) const {
    return unpack<Attributes>(packed_attributes(id).data());
  }
  /// Of a View or an Update.
  Layout layout(NodeId id) const;
  /// A Convolve's attributes, with the sizes of its three tensors.
  Convolution convolution(NodeId id) const;
  Collective collective(NodeId id) const;

  Hash hash() const;
  /// Equal for graphs that differ only in sizes, and in the layouts and literals that follow them.
  Hash structure_hash() const;
  friend bool operator==(const Graph& a, const Graph& b);

 private:
  std::array<std::span<const std::byte>, 5> parts() const;

  FlatArray<Node> nodes_;
  FlatArray<NodeId> operands_;
  FlatArray<Word> words_;
  std::vector<Input> inputs_;
  std::vector<Output> outputs_;
};

}  // namespace tarry::graph
