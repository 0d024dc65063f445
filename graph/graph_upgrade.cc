// In version 1 a node had one result, at most three operands, and attributes by position. A last
// operand "more" stood for its own operands, and a node "result" for a later result of its operand.

#include "graph/graph_upgrade.h"

#include <vector>

#include "graph/attention.h"
#include "graph/fail.h"
#include "graph/graph_proto.h"

namespace tarry::graph {
namespace {

using StoredNode = proto::Graph::Node;

NamedAttributes attributes_of(const StoredNode& node) {
  const std::optional<Op> op = op_named(node.op());
  if (!op) fail("unknown op '{}'", node.op());
  const Dtype dtype = stored_dtype(node.dtype());
  const std::span<const Word> words = as_span(node.attributes());
  const auto at = [&](size_t i) {
    if (i >= words.size()) fail("{}: {} attributes are too few", node.op(), words.size());
    return words[i];
  };
  if (op == Op::Constant) return to_named(ConstantAttributes{at(0)});
  if (op == Op::Offset) return to_named(OffsetAttributes{at(0)});
  switch (info(*op).kind) {
    case Kind::Strided:
      return to_named(StridedAttributes{.offset = at(0), .strides = words.subspan(1)});
    case Kind::Indexed:
      return to_named(IndexedAttributes{.axis = at(0)});
    case Kind::Matmul:
      return to_named(Precision::of(dtype, at(0) != 0));
    case Kind::Convolution:
      return to_named(convolution_of_version_1(words, dtype));
    case Kind::Attention:
      return to_named(Attention{.causal = at(0) != 0,
                                .drops = at(1) != 0,
                                .backward = at(3) != 0,
                                .precision = Precision::of(dtype, at(2) != 0)});
    case Kind::Collective:
      return to_named(Collective{.parameter = at(0)});
    case Kind::Reduction:
      return to_named(ReductionAttributes{.first = at(0), .last = at(1)});
    default:
      return {};
  }
}

class Upgrade {
 public:
  explicit Upgrade(const proto::Graph& old) : old_(old) {}

  proto::Graph run() {
    graph_.set_format_version(2);
    for (const StoredNode& node : old_.nodes()) {
      try {
        values_.push_back(upgrade(node));
      } catch (const Error& error) {
        fail("graph: node {}: {}", values_.size(), error.what());
      }
    }
    for (proto::Graph::Output output : old_.outputs()) {
      if (output.node() >= values_.size() || values_[output.node()].count == 0)
        fail("graph: output {} is not a tensor of the graph", output.node());
      output.set_node(values_[output.node()].first);
      *graph_.add_outputs() = output;
    }
    return std::move(graph_);
  }

 private:
  /// The results that an old node has become. A "more" has none.
  struct Values {
    uint32_t first = 0;
    int64_t count = 0;
  };

  Values upgrade(const StoredNode& old) {
    for (const uint32_t operand : old.operands()) {
      if (operand >= values_.size())
        fail("{}: operand {} is not an earlier node", old.op(), operand);
    }
    if (old.op() == "more") return {};
    if (old.op() == "result") return later_result(old);

    StoredNode& node = *graph_.add_nodes();
    node.set_op(old.op());
    node.set_donor(old.donor());
    node.set_superseded(old.superseded());
    const NamedAttributes attributes = attributes_of(old);
    store(attributes, *node.mutable_attribute());
    add_operands(old, node);

    std::vector<Type> results = {
        {.dtype = stored_dtype(old.dtype()), .sizes = as_span(old.sizes())}};
    if (op_named(old.op()) == Op::Attention) {
      std::vector<Type> operands;
      for (const uint32_t operand : node.operands()) operands.push_back(types_[operand]);
      results = from_named<Attention>(old.op(), attributes).result_types(old.op(), operands);
    }
    const Values values{.first = static_cast<uint32_t>(types_.size()),
                        .count = std::ssize(results)};
    for (const Type& type : results) {
      check_sizes(old.op(), type.sizes);
      proto::Graph::Type& result = *node.add_results();
      result.set_dtype(std::string(info(type.dtype).name));
      result.mutable_sizes()->Add(type.sizes.begin(), type.sizes.end());
      types_.push_back(type);
    }
    return values;
  }

  void add_operands(const StoredNode& old, StoredNode& node) const {
    constexpr int kListPosition = 2;
    // Attention had at most nine operands, so a longer chain is never followed.
    constexpr int kMostOperands = 9;
    for (const StoredNode* list = &old; list != nullptr;) {
      const auto& operands = std::exchange(list, nullptr)->operands();
      for (int i = 0; i < operands.size(); ++i) {
        if (values_[operands[i]].count > 0) {
          node.add_operands(values_[operands[i]].first);
        } else if (i == kListPosition && i + 1 == operands.size() &&
                   node.operands_size() < kMostOperands) {
          list = &old_.nodes(static_cast<int>(operands[i]));
        } else {
          fail("{}: more operands belong last in a list of operands", old.op());
        }
      }
    }
  }

  Values later_result(const StoredNode& old) const {
    if (old.operands_size() != 1 || old.attributes_size() != 1)
      fail("result: expected one operand and one attribute");
    const Values all = values_[old.operands(0)];
    const int64_t number = old.attributes(0);
    if (number < 1 || number >= all.count)
      fail("result: {} has no result {}", old_.nodes(static_cast<int>(old.operands(0))).op(),
           number);
    return {.first = static_cast<uint32_t>(all.first + number), .count = 1};
  }

  const proto::Graph& old_;
  proto::Graph graph_;
  /// By the old nodes.
  std::vector<Values> values_;
  /// By the new results.
  std::vector<Type> types_;
};

}  // namespace

proto::Graph upgrade_from_version_1(const proto::Graph& old) { return Upgrade(old).run(); }

// In version 2 a gather or a scatter named the op that was blamed for an index out of range.
proto::Graph upgrade_from_version_2(proto::Graph graph) {
  for (StoredNode& node : *graph.mutable_nodes()) {
    auto& attributes = *node.mutable_attribute();
    attributes.erase(std::remove_if(attributes.begin(), attributes.end(),
                                    [](const auto& each) { return each.name() == "caller"; }),
                     attributes.end());
  }
  graph.set_format_version(3);
  return graph;
}

// The words are the computed part, the groups and TF32, and then the stride, the padding and the
// dilation of each axis.
Convolution convolution_of_version_1(std::span<const Word> words, Dtype dtype) {
  if (words.empty() || words.size() % 3 != 0 || words[0] < 0 || words[0] > Convolution::kOutput)
    fail("convolution: [{}] are not its attributes", fmt::join(words, ", "));
  const size_t rank = words.size() / 3 - 1;
  return {.computed = static_cast<Convolution::Part>(words[0]),
          .stride = words.subspan(3, rank),
          .padding = words.subspan(3 + rank, rank),
          .dilation = words.subspan(3 + 2 * rank, rank),
          .groups = words[1],
          .precision = Precision::of(dtype, words[2] != 0)};
}

}  // namespace tarry::graph
