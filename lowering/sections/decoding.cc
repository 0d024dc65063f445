// A decoder appends to its cache of keys and values for each token, so each token is a new graph.
// Yet only the appending and the attention change, and they are alike in every layer. When the
// graph is cut around them, a token lowers a few dozen ops however deep the model is.
//
// The cuts follow from the graph alone, and never from the graphs that came before it. So a result
// has the same bits whatever the caches hold, and a wrong guess at what grows costs only time.

#include "lowering/sections/decoding.h"

#include <algorithm>

#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/Sequence.h>
#include <llvm/ADT/SmallVector.h>

namespace tarry::lowering {
namespace {

using graph::NodeId;
using graph::Op;

/// The tensors that a graph replaces by longer ones.
struct Growth {
  /// As they come in.
  llvm::SmallVector<graph::Type> types;
  /// Before and after, along the axes that grow.
  llvm::SmallVector<int64_t> lengths;
};

/// A concatenation starts by writing its first part into a constant. It counts as growth if that
/// part has the type of a donor, and the result that of an output. Types are compared and not
/// nodes, since a beam search reorders its cache on the way.
Growth growth_of(const graph::Graph& graph) {
  Growth growth;
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (graph.node(id).op != Op::Update || graph.node(graph.operands(id)[0]).op != Op::Constant)
      continue;
    const graph::Type before = graph.type(graph.operands(id)[1]);
    const graph::Type after = graph.type(id);
    if (before.sizes.size() != after.sizes.size() || llvm::is_contained(growth.types, before))
      continue;
    const auto [shorter, longer] = std::ranges::mismatch(before.sizes, after.sizes);
    // Equal parts, such as the gates of a recurrent cell, are no growth.
    if (shorter == before.sizes.end() || *longer >= 2 * *shorter) continue;
    const auto is_dropped = [&](const graph::Input& input) {
      return input.donor != 0 && graph.type(input.node) == before;
    };
    const auto is_kept = [&](const graph::Output& out) { return graph.type(out.node) == after; };
    if (llvm::none_of(graph.inputs(), is_dropped) || llvm::none_of(graph.outputs(), is_kept))
      continue;
    growth.types.push_back(before);
    llvm::append_values(growth.lengths, *shorter, *longer);
  }
  return growth;
}

std::vector<bool> growing_inputs(const Growth& growth, const graph::Graph& graph) {
  std::vector<bool> grows(graph.size());
  for (const graph::Input& input : graph.inputs())
    grows[input.node] =
        input.donor != 0 && llvm::is_contained(growth.types, graph.type(input.node));
  return grows;
}

bool reads_any(const std::vector<bool>& marked, NodeId reader, const graph::Graph& graph) {
  return llvm::any_of(graph.operands(reader), [&](NodeId operand) { return marked[operand]; });
}

/// True of a cache and of the tokens so far, and false of a list of losses or predictions.
bool feeds_model(std::vector<bool> fed, const graph::Graph& graph) {
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (!reads_any(fed, id, graph)) continue;
    if (graph.node(id).op == Op::Matmul || graph.node(id).op == Op::Attention) return true;
    fed[id] = true;
  }
  return false;
}

/// For each node, whether it reads a tensor that has one of the lengths because of the growth.
std::vector<bool> readers_of(std::vector<bool> grows, const Growth& growth,
                             const graph::Graph& graph) {
  std::vector<bool> counts_up(graph.size());
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (std::ranges::find_first_of(graph.sizes(id), growth.lengths) == graph.sizes(id).end())
      continue;
    grows[id] = grows[id] || reads_any(grows, id, graph);
    counts_up[id] = graph.node(id).op == Op::Iota || reads_any(counts_up, id, graph);
  }
  // A mask is made from the positions up to the length. Those that never meet the cache, such as
  // the numbers of the words, have that length by chance.
  std::vector<bool> readers(graph.size());
  for (NodeId id = graph.size(); id-- > 0;) {
    if (!grows[id] && !reads_any(grows, id, graph)) continue;
    for (const NodeId operand : graph.operands(id))
      grows[operand] = grows[operand] || counts_up[operand];
    readers[id] = reads_any(grows, id, graph);
  }
  return readers;
}

/// What passes between sections is stored, and is copied if it is then updated. That costs little
/// while it is less than the weights and the cache, which a step must read in any case.
bool carries_little(const std::vector<Section>& sections, const graph::Graph& whole) {
  int64_t allowance = 0;
  std::vector<bool> has_buffer(whole.size());
  for (const graph::Output& output : whole.outputs()) has_buffer[output.node] = true;
  for (const graph::Input& input : whole.inputs()) {
    has_buffer[input.node] = true;
    allowance += whole.type(input.node).bytes();
  }
  for (const Section& section : sections) {
    for (const graph::Input& input : section.graph.inputs()) {
      const NodeId origin = section.origins[input.node];
      if (!has_buffer[origin]) allowance -= whole.type(origin).bytes();
    }
  }
  return allowance >= 0;
}

}  // namespace

std::vector<Section> sections_of_decoding(const graph::Graph& graph) {
  // A step that updates in place is training, whose memory is best planned as a whole.
  const auto replaces_input = [](graph::Output output) { return output.previous != graph::kNone; };
  if (llvm::any_of(graph.outputs(), replaces_input)) return {};
  const Growth growth = growth_of(graph);
  if (growth.types.empty()) return {};
  const std::vector<bool> inputs = growing_inputs(growth, graph);
  const auto communicates = [&](NodeId id) {
    return graph::info(graph.node(id).op).kind == graph::Kind::Collective;
  };
  if (!feeds_model(inputs, graph) || llvm::any_of(llvm::seq(graph.size()), communicates)) return {};
  std::vector<Section> sections = split(graph, readers_of(inputs, growth, graph));
  return carries_little(sections, graph) ? std::move(sections) : std::vector<Section>();
}

}  // namespace tarry::lowering
