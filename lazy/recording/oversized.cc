#include "lazy/recording/oversized.h"

#include <algorithm>
#include <numeric>

#include "graph/attention.h"

namespace tarry::lazy {
namespace {

using graph::Kind;
using graph::kNone;
using graph::NodeId;
using graph::Op;

/// A value is to blame if it is at least this fraction of the largest.
constexpr int64_t kBlamedFraction = 8;

/// A value that is likely to get memory of its own.
struct LiveRange {
  NodeId first = 0;
  NodeId last = 0;
  double bytes = 0;
  bool is_output = false;
};

/// Whether its result lies in the memory of its first operand.
bool writes_in_place(Op op) {
  return op == Op::Update || op == Op::Scatter || op == Op::ScatterAdd ||
         graph::info(op).kind == Kind::Collective;
}

/// Whether a kernel can compute its operands as it goes.
bool fuses_operands(Op op) {
  return graph::is_elementwise(op) || graph::info(op).kind == Kind::Reduction;
}

/// What an op may need while it runs, if it is expanded: attention's scores for a block of queries,
/// and a convolution's padded image.
double workspace_bytes(const graph::Graph& graph, NodeId id) {
  const graph::Node& node = graph.node(id);
  double bytes = graph::info(graph::widened(node.dtype)).bytes;
  if (node.op == Op::Attention && node.result == 0) {
    constexpr int64_t kBlockQueries = 128;
    const Dims query = graph.sizes(graph.operands(id)[graph::Attention::kQuery]);
    const Dims key = graph.sizes(graph.operands(id)[graph::Attention::kKey]);
    return bytes * static_cast<double>(query[0] * query[1] * std::min(query[2], kBlockQueries)) *
           static_cast<double>(key[2]);
  }
  if (node.op != Op::Convolve) return 0;
  const graph::Convolution form = graph.convolution(id);
  const Dims& image = form.sizes[graph::Convolution::kImage];
  for (size_t axis = 0; axis < image.size(); ++axis)
    bytes *= static_cast<double>(image[axis] + (axis < 2 ? 0 : 2 * form.padding[axis - 2]));
  return bytes;
}

std::vector<LiveRange> live_ranges(const graph::Graph& graph) {
  // The node whose memory each lies in.
  std::vector<NodeId> base(graph.size());
  std::vector<LiveRange> ranges(graph.size());
  std::vector<int> uses(graph.size());
  std::vector<bool> is_stored(graph.size());
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Op op = graph.node(id).op;
    base[id] = op == Op::View || writes_in_place(op) ? base[graph.operands(id)[0]] : id;
    ranges[id] = {.first = id, .last = id, .bytes = static_cast<double>(graph.type(id).bytes())};
    is_stored[id] =
        base[id] == id && !graph::is_elementwise(op) && graph::info(op).kind != Kind::Source;
    if (op == Op::View) continue;
    for (const NodeId operand : graph.operands(id)) {
      const NodeId read = base[operand];
      ranges[read].last = id;
      const bool is_shared = ++uses[read] > 1 && graph::is_elementwise(graph.node(read).op);
      if (is_shared || !fuses_operands(op)) is_stored[read] = true;
    }
  }
  for (const graph::Output& output : graph.outputs()) {
    // An output is dense, so a view that is one is a copy.
    const NodeId node = graph.node(output.node).op == Op::View ? output.node : base[output.node];
    is_stored[node] = output.previous == kNone;
    ranges[node].last = graph.size();
    ranges[node].is_output = true;
  }
  std::erase_if(ranges, [&](const LiveRange& range) {
    const Op op = graph.node(range.first).op;
    return !is_stored[range.first] || op == Op::Input || op == Op::Offset;
  });
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (const double bytes = workspace_bytes(graph, id); bytes > 0)
      ranges.push_back({.first = id, .last = id, .bytes = bytes});
  }
  std::ranges::sort(ranges, {}, &LiveRange::first);
  return ranges;
}

/// Eager execution would have made the earlier ones.
std::vector<NodeId> outputs_beyond(const std::vector<LiveRange>& ranges, double available) {
  std::vector<NodeId> beyond;
  for (const LiveRange& range : ranges) {
    if (!range.is_output) continue;
    if (range.bytes > available) {
      beyond.push_back(range.first);
    } else {
      available -= range.bytes;
    }
  }
  return beyond;
}

NodeId peak_of(const std::vector<LiveRange>& ranges, NodeId nodes) {
  std::vector<double> bytes(nodes + 1);
  for (const LiveRange& range : ranges) {
    bytes[range.first] += range.bytes;
    bytes[range.last + 1] -= range.bytes;
  }
  std::partial_sum(bytes.begin(), bytes.end(), bytes.begin());
  return std::ranges::max_element(bytes) - bytes.begin();
}

}  // namespace

std::vector<NodeId> oversized_values(const graph::Graph& graph, int64_t available) {
  std::vector<LiveRange> ranges = live_ranges(graph);
  std::vector<NodeId> blamed = outputs_beyond(ranges, static_cast<double>(available));
  if (!blamed.empty() || ranges.empty()) return blamed;

  // The outputs would fit, so they are given up only once no temporary is left.
  if (!std::ranges::all_of(ranges, &LiveRange::is_output))
    std::erase_if(ranges, [](const LiveRange& range) { return range.is_output; });
  const NodeId peak = peak_of(ranges, graph.size() + 1);
  std::erase_if(ranges,
                [&](const LiveRange& range) { return range.first > peak || range.last < peak; });
  const double largest = std::ranges::max(ranges, {}, &LiveRange::bytes).bytes;
  for (const LiveRange& range : ranges) {
    if (range.bytes * kBlamedFraction >= largest) blamed.push_back(range.first);
  }
  return blamed;
}

}  // namespace tarry::lazy
