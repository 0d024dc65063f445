// One change in a program changes many nodes, and the first of them is seldom the cause. So the
// causes are tried from the most telling to the least: a cut, an output, an input, an op, a donor,
// the recipe.

#include "inspection/difference.h"

#include <algorithm>
#include <set>

#include <llvm/ADT/Hashing.h>

#include "graph/fail.h"
#include "inspection/graph_text.h"
#include "inspection/words.h"

namespace tarry::inspection {
namespace {

using cache::Request;
using graph::Graph;
using graph::NodeId;
using Finding = std::optional<std::string>;

bool same_node(const Graph& a, const Graph& b, NodeId id) {
  return a.node(id).op == b.node(id).op && std::ranges::equal(a.operands(id), b.operands(id)) &&
         a.type(id) == b.type(id) &&
         std::ranges::equal(a.packed_attributes(id), b.packed_attributes(id));
}

/// How many nodes from the start have the same op in both.
NodeId same_ops(const Graph& a, const Graph& b) {
  NodeId count = 0;
  while (count < std::min(a.size(), b.size()) && a.node(count).op == b.node(count).op) ++count;
  return count;
}

std::string node_text(const Graph& graph, NodeId id) {
  const std::string attributes = attributes_text(graph, id);
  return fmt::format("{}{}{} ({})", graph::info(graph.node(id).op).name,
                     attributes.empty() ? "" : " ", attributes, type_text(graph.type(id)));
}

/// Empty unless the two differ in sizes alone.
std::string varying_text(const graph::Type& was, const graph::Type& is) {
  if (was.dtype != is.dtype || was.sizes.size() != is.sizes.size() || was == is) return "";
  std::vector<size_t> axes;
  for (size_t axis = 0; axis < is.sizes.size(); ++axis) {
    if (was.sizes[axis] != is.sizes[axis]) axes.push_back(axis);
  }
  return axes.size() == 1 ? fmt::format(": axis {} varies", axes[0])
                          : fmt::format(": axes {} vary", fmt::join(axes, " and "));
}

std::string change_text(const graph::Type& was, const graph::Type& is) {
  return fmt::format("changed from {} to {}{}", type_text(was), type_text(is),
                     varying_text(was, is));
}

Finding early_cut(const Request& before, const Request& now) {
  if (now.graph.size() >= before.graph.size()) return std::nullopt;
  const auto is_new_read = [](const proto::Cut& old, const proto::Cut& cut) {
    return cut.is_read() && cut_text(cut) != cut_text(old);
  };
  NodeId shared = 0;
  bool shares_work = false;
  for (; shared < now.graph.size() && same_node(before.graph, now.graph, shared); ++shared) {
    shares_work |= now.graph.node(shared).op != graph::Op::Input;
  }
  if (shares_work && 2 * shared >= now.graph.size()) {
    if (is_new_read(before.origin.cut(), now.origin.cut()))
      return "cut early by " + cut_text(now.origin.cut());
  }
  if (shares_work) return std::nullopt;
  const proto::Cut& previous = now.origin.previous_cut();
  if (is_new_read(before.origin.previous_cut(), previous) &&
      is_new_read(before.origin.cut(), previous)) {
    return "the rest of a step that was cut early by " + cut_text(previous);
  }
  return std::nullopt;
}

/// Of how each output is computed, which holds however the nodes are numbered.
std::vector<size_t> output_signatures(const Request& request) {
  const Graph& graph = request.graph;
  std::vector<size_t> signatures(graph.size());
  for (size_t i = 0; i < graph.inputs().size(); ++i)
    signatures[graph.inputs()[i].node] = llvm::hash_value(input_name(request.origin, i));
  for (NodeId id = 0; id < graph.size(); ++id) {
    const graph::Node& node = graph.node(id);
    size_t& signature = signatures[id];
    signature = llvm::hash_combine(signature, node.op, node.dtype, node.result,
                                   llvm::hash_combine_range(graph.sizes(id)),
                                   llvm::hash_combine_range(graph.packed_attributes(id)));
    for (const NodeId operand : graph.operands(id))
      signature = llvm::hash_combine(signature, signatures[operand]);
  }
  std::vector<size_t> outputs;
  for (const graph::Output& output : graph.outputs()) outputs.push_back(signatures[output.node]);
  return outputs;
}

std::string value_text(const Request& request, NodeId id) {
  const auto inputs = request.graph.inputs();
  const auto input = std::ranges::find(inputs, id, &graph::Input::node);
  if (input != inputs.end()) return input_text(request.origin, input - inputs.begin());
  return fmt::format("the result of op {}, {},", id, node_text(request.graph, id));
}

/// If `more` has every output of `fewer` and others: the last of those, which the rest may only
/// serve.
Finding extra_output(const Request& more, const Request& fewer) {
  if (more.graph.outputs().size() <= fewer.graph.outputs().size()) return std::nullopt;
  const std::vector<size_t> others = output_signatures(fewer);
  std::multiset<size_t> unmatched(others.begin(), others.end());
  const std::vector<size_t> signatures = output_signatures(more);
  const graph::Output* extra = nullptr;
  for (size_t i = 0; i < signatures.size(); ++i) {
    if (unmatched.extract(signatures[i]).empty()) extra = &more.graph.outputs()[i];
  }
  // An update in place is no tensor that the user chose to keep.
  if (!unmatched.empty() || extra->previous != graph::kNone) return std::nullopt;
  const bool is_copy = more.graph.node(extra->node).op == graph::Op::Input;
  return (is_copy ? "a copy of " : "") + value_text(more, extra->node);
}

/// What no tensor holds is never computed, so keeping one more result can shift every op after it.
Finding other_outputs(const Request& before, const Request& now) {
  if (const Finding kept = extra_output(now, before))
    return *kept + " is now held by a tensor at the cut";
  if (const Finding dropped = extra_output(before, now))
    return *dropped + " is no longer held at the cut";
  return std::nullopt;
}

/// Past the first other op, an input's number no longer says which tensor it is.
Finding changed_input(const Request& before, const Request& now) {
  const size_t count = std::min(before.graph.inputs().size(), now.graph.inputs().size());
  const bool same_count = before.graph.inputs().size() == now.graph.inputs().size();
  const NodeId comparable = same_ops(before.graph, now.graph);
  for (size_t i = 0; i < count; ++i) {
    const NodeId node = now.graph.inputs()[i].node;
    if ((node >= comparable && !same_count) ||
        input_name(before.origin, i) != input_name(now.origin, i))
      break;
    const graph::Type was = before.graph.type(before.graph.inputs()[i].node);
    if (was == now.graph.type(node)) continue;
    return input_text(now.origin, i) + " " + change_text(was, now.graph.type(node));
  }
  return std::nullopt;
}

/// The first named input of `has` that `lacks` does not have.
std::optional<size_t> extra_input(const Request& has, const Request& lacks) {
  if (has.graph.inputs().size() <= lacks.graph.inputs().size()) return std::nullopt;
  const std::set<std::string> others(lacks.origin.input_names().begin(),
                                     lacks.origin.input_names().end());
  for (int i = 0; i < has.origin.input_names_size(); ++i) {
    if (!has.origin.input_names(i).empty() && !others.contains(has.origin.input_names(i))) return i;
  }
  return std::nullopt;
}

Finding other_inputs(const Request& before, const Request& now) {
  if (const std::optional<size_t> added = extra_input(now, before)) {
    return fmt::format("{} is new: the other graph does not read it",
                       input_text(now.origin, *added));
  }
  if (const std::optional<size_t> lost = extra_input(before, now)) {
    return fmt::format("{} is no longer an input", input_name(before.origin, *lost));
  }
  return std::nullopt;
}

Finding changed_node(const Request& before, const Request& now) {
  const Graph& a = before.graph;
  const Graph& b = now.graph;
  NodeId id = 0;
  while (id < std::min(a.size(), b.size()) && same_node(a, b, id)) ++id;
  if (id == a.size() && id == b.size()) return std::nullopt;
  if (id == b.size()) return fmt::format("it ends before op {}, {}", id, node_text(a, id));
  if (id == a.size()) return fmt::format("it goes on with op {}, {}", id, node_text(b, id));
  const bool are_views = a.node(id).op == graph::Op::View && b.node(id).op == graph::Op::View;
  if (are_views && a.type(id) != b.type(id) && a.operands(id)[0] == b.operands(id)[0]) {
    return fmt::format("a view of {} {}", value_text(now, b.operands(id)[0]),
                       change_text(a.type(id), b.type(id)));
  }
  if (node_text(a, id) != node_text(b, id)) {
    return fmt::format("op {} changed from {} to {}{}", id, node_text(a, id), node_text(b, id),
                       a.node(id).op == b.node(id).op ? varying_text(a.type(id), b.type(id)) : "");
  }
  const auto operands = [id](const Graph& graph) {
    return fmt::format("%{}", fmt::join(graph.operands(id), " and %"));
  };
  if (operands(a) == operands(b))
    return fmt::format("op {}, {}, changed in its last digits", id, node_text(b, id));
  return fmt::format("op {}, {}, reads {} and not {}", id, node_text(b, id), operands(b),
                     operands(a));
}

Finding changed_output(const Request& before, const Request& now) {
  const auto old = before.graph.outputs();
  const auto outputs = now.graph.outputs();
  const auto [was, is] = std::ranges::mismatch(old, outputs, [](graph::Output a, graph::Output b) {
    return a.node == b.node && a.previous == b.previous;
  });
  if (was == old.end() && is == outputs.end()) return std::nullopt;
  const NodeId was_node = was == old.end() ? graph::kNone : was->node;
  const NodeId node = is == outputs.end() ? graph::kNone : is->node;
  const NodeId first = std::min(was_node, node);
  const std::string result =
      fmt::format("the result of op {}, {},", first, node_text(now.graph, first));
  if (node < was_node) return result + " is now held by a tensor at the cut";
  if (node > was_node) return result + " is no longer held at the cut";
  if (is->previous == graph::kNone) return result + " no longer updates a tensor in place";
  return fmt::format("{} now updates {} in place", result, input_text(now.origin, is->previous));
}

Finding changed_donor(const Request& before, const Request& now) {
  for (size_t i = 0; i < std::min(before.graph.inputs().size(), now.graph.inputs().size()); ++i) {
    const graph::Input& was = before.graph.inputs()[i];
    const graph::Input& is = now.graph.inputs()[i];
    const std::string input = input_text(now.origin, i);
    if (was.donor != is.donor) {
      return input + (is.donor != 0 ? " can now be donated: nothing holds it after the cut"
                                    : " can no longer be donated: something still holds it");
    }
    if (was.superseded != is.superseded) {
      return input + (is.superseded != 0 ? " is now" : " is no longer") +
             " updated in place before it is dropped";
    }
  }
  return std::nullopt;
}

Finding changed_recipe(const Request& before, const Request& now) {
  const proto::Recipe& was = before.recipe;
  const proto::Recipe& is = now.recipe;
  if (was.processor() != is.processor() || was.triple() != is.triple()) {
    return fmt::format("the same graph, for {} and not {}", is.processor(), was.processor());
  }
  if (was.features() != is.features()) return "the same graph, for a processor with other features";
  if (was.donate() != is.donate())
    return fmt::format("the same graph, with donation {}", is.donate() ? "on" : "off");
  if (was.memory_budget() != is.memory_budget())
    return "the same graph, with other room under the memory limit";
  if (was.build() != is.build()) return "the same graph, for another build of Tarry";
  if (was.SerializeAsString() != is.SerializeAsString())
    return "the same graph, with other options";
  return std::nullopt;
}

}  // namespace

std::optional<std::string> first_difference(const Request& before, const Request& now) {
  for (const auto cause : {early_cut, other_outputs, changed_input, other_inputs, changed_node,
                           changed_output, changed_donor, changed_recipe}) {
    if (Finding finding = cause(before, now)) return finding;
  }
  return std::nullopt;
}

const Request* nearest(std::span<const Request* const> known, const Request& now) {
  // Other ops count for more than other sizes, and the graph of another line must be far closer.
  constexpr int64_t kPerOtherOp = 4;
  constexpr int64_t kForOtherPlace = 3;
  const Graph& graph = now.graph;
  const Request* best = nullptr;
  int64_t least = INT64_MAX;
  for (const Request* candidate : known) {
    const Graph& other = candidate->graph;
    const NodeId shorter = std::min(other.size(), graph.size());
    const NodeId head = same_ops(other, graph);
    NodeId tail = 0;
    while (head + tail < shorter &&
           other.node(other.size() - 1 - tail).op == graph.node(graph.size() - 1 - tail).op)
      ++tail;
    const bool same_place = cut_text(candidate->origin.cut()) == cut_text(now.origin.cut());
    if (!same_place && 2 * (head + tail) < shorter) continue;

    int64_t distance =
        kPerOtherOp * (int64_t{other.size()} + graph.size() - 2 * int64_t{head + tail});
    for (NodeId id = 0; id < head; ++id) distance += same_node(other, graph, id) ? 0 : 1;
    distance = (distance + (other == graph ? 0 : 1)) * (same_place ? 1 : kForOtherPlace);
    if (distance >= least) continue;
    least = distance;
    best = candidate;
  }
  return best;
}

}  // namespace tarry::inspection
