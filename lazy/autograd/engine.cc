// Backward is recorded like any other code, so one graph holds the forward pass, the backward pass
// and the update. A gradient that no path reaches is never made.

#include "lazy/autograd/engine.h"

#include <map>
#include <unordered_map>
#include <unordered_set>

#include "lazy/autograd/gradient_sum.h"
#include "lazy/recording/data_checks.h"
#include "lazy/recording/op_lines.h"
#include "lazy/recording/storage_state.h"
#include "lazy/recording/transaction.h"
#include "tarry/grad_mode.h"
#include "tarry/operators.h"

namespace tarry::lazy {
namespace {

/// A handle of the pass's own, with a history only if the pass records one.
Tensor carried(const Tensor& gradient) { return tracks(gradient) ? gradient : gradient.detach(); }

/// A hook gets a clone, so what it keeps or changes is its own.
Tensor through_hooks(const Node& node, Tensor gradient) {
  // A hook may remove itself.
  for (const auto& [handle, hook] : node.hooks ? *node.hooks : Hooks()) {
    const Tensor result = hook(gradient.clone());
    if (!result.defined()) continue;
    if (impl(result).type() != node.type || result.device() != gradient.device()) {
      fail("backward: a hook turned a gradient of {}{} on {} into {}{} on {}", node.type.dtype,
           node.type.sizes, gradient.device().str(), result.dtype(), result.sizes(),
           result.device().str());
    }
    gradient = carried(result);
  }
  return gradient;
}

/// The gradient goes straight into the leaf's buffer, and need never be a tensor of its own.
void add_to_leaf(const Edge& edge, const Tensor& gradient) {
  const std::shared_ptr<TensorImpl> leaf = edge.node->leaf();
  if (!leaf) return;
  GradientSum sum = GradientSum::into(gradient_of(*leaf));
  // Added as a view of itself, a gradient is made in the leaf's own order of axes.
  const bool is_permuted =
      !leaf->layout.is_contiguous() &&
      leaf->layout.is_permutation_of(leaf->layout.span().end - leaf->layout.span().begin);
  if (!edge.view && is_permuted) {
    sum.add({.node = edge.node, .view = make_recycled<ViewMap>(*leaf)}, gradient);
  } else {
    sum.add(edge, gradient);
  }
  if (leaf->grad.defined() && &impl(leaf->grad) == &impl(sum.total())) return;
  leaf->grad = sum.total();
  name_after(leaf->grad, *leaf, ".grad");
}

/// A rule runs on its op's streams and at its precision, under the caller's observers.
std::shared_ptr<const Modes> modes_for(const Node& node, const Modes* caller) {
  auto modes = std::make_shared<Modes>(node.modes ? *node.modes : Modes());
  modes->autocast.reset();
  modes->observers.clear();
  if (caller != nullptr) modes->observers = caller->observers;
  modes->in_backward = true;
  return modes;
}

/// The nodes from which a path leads to one of `targets`, among those that `starts` lead to.
std::unordered_set<const Node*> on_the_way(const Edges& starts,
                                           std::unordered_set<const Node*> targets) {
  std::map<uint64_t, Node*, std::greater<>> reached;
  for (const Edge& start : starts) {
    if (start.node) reached.emplace(start.node->sequence, start.node.get());
  }
  const uint64_t oldest = std::ranges::min(targets, {}, &Node::sequence)->sequence;
  // An edge leads to an older node, which therefore comes later in this very loop.
  for (const auto& [sequence, node] : reached) {
    if (sequence <= oldest) break;
    if (node->as_joint() != nullptr && node->as_joint()->has_hidden_inputs())
      fail("grad: it cannot pass through a checkpoint; use backward()");
    for (const Edge& edge : node->edges) {
      if (edge.node) reached.emplace(edge.node->sequence, edge.node.get());
    }
  }
  for (const auto& [sequence, node] : std::vector(reached.rbegin(), reached.rend())) {
    const auto leads_on = [&](const Edge& edge) { return targets.contains(edge.node.get()); };
    if (std::ranges::any_of(node->edges, leads_on)) targets.insert(node);
  }
  return targets;
}

/// How many edges lead to each node that `starts` lead to.
std::unordered_map<const Node*, int> count_edges(const Edges& starts) {
  std::unordered_map<const Node*, int> counts;
  for (std::vector<const Edges*> unvisited = {&starts}; !unvisited.empty();) {
    const Edges& edges = *unvisited.back();
    unvisited.pop_back();
    for (const Edge& edge : edges) {
      if (edge.node && ++counts[edge.node.get()] == 1) unvisited.push_back(&edge.node->edges);
    }
  }
  return counts;
}

/// Visits nodes from the newest to the oldest, so each has all of its gradient when its turn comes.
class BackwardPass {
 public:
  BackwardPass(std::span<const Tensor> outputs, Pass pass)
      : pass_(pass), grad_mode_(pass.create_graph) {
    for (const Tensor& output : outputs) starts_.push_back(Edge::into(impl(output, "backward")));
  }

  /// From now on it keeps the gradients of these, and adds to no leaf.
  void collect_gradients_of(std::span<const Tensor> inputs) {
    std::unordered_set<const Node*> targets;
    for (const Tensor& input : inputs) {
      targets.insert(impl(input).node.get());
      collected_[impl(input).node.get()] = {};
    }
    needed_ = on_the_way(starts_, std::move(targets));
  }
  const Tensor& collected(const Tensor& input) const {
    return collected_.at(impl(input).node.get());
  }

  void run(std::span<const Tensor> gradients) {
    for (size_t i = 0; i < starts_.size(); ++i) {
      if (!gradients[i].defined() || !starts_[i].node) continue;
      enter_modes_of(*starts_[i].node);
      send(starts_[i], carried(gradients[i]));
    }
    while (!waiting_.empty()) {
      const Waiting next = std::move(waiting_.extract(waiting_.begin()).mapped());
      enter_modes_of(*next.edge->node);
      visit(next);
    }
  }

 private:
  struct Waiting {
    /// One that leads to the node.
    const Edge* edge = nullptr;
    GradientSum sum;
    std::vector<Tensor> outputs;
  };

  bool collects() const { return !collected_.empty(); }
  bool follows(const Edge& edge) const {
    return edge.node && (!collects() || needed_.contains(edge.node.get()));
  }

  void enter_modes_of(const Node& node) {
    // Outside every guard there is nothing to change.
    if (scope_ ? node.modes.get() == entered_ : !node.modes && callers_modes_ == nullptr) return;
    entered_ = node.modes.get();
    scope_.emplace(modes_for(node, callers_modes_));
  }

  /// Whether a leaf takes its terms as they come. An earlier gradient would round each of them to
  /// its own last place, so several are summed first. A hook, too, must see the whole.
  bool takes_each_term(const std::shared_ptr<Node>& leaf) {
    if (leaf->hooks || collects()) return false;
    // Its tensor holds it, and only one edge.
    if (leaf.use_count() == 2) return true;
    const auto [decision, is_new] = takes_each_term_.try_emplace(leaf.get(), true);
    if (const auto tensor = leaf->leaf(); is_new && tensor && gradient_of(*tensor).defined()) {
      if (edge_counts_.empty()) edge_counts_ = count_edges(starts_);
      decision->second = edge_counts_.at(leaf.get()) == 1;
    }
    return decision->second;
  }

  void send(const Edge& edge, const Tensor& gradient) {
    if (!follows(edge) || !gradient.defined()) return;
    Node& node = *edge.node;
    const JointNode* joint = node.as_joint();
    if (joint == nullptr && node.edges.empty() && takes_each_term(edge.node))
      return add_to_leaf(edge, gradient);
    Waiting& waiting = waiting_[node.sequence];
    waiting.edge = &edge;
    if (joint == nullptr) return waiting.sum.add(edge, gradient);
    waiting.outputs.resize(joint->output_count);
    Tensor& sum = waiting.outputs[edge.output];
    sum = sum.defined() ? sum + gradient : gradient;
  }

  void visit(const Waiting& waiting) {
    Node& node = *waiting.edge->node;
    std::optional<OpLineScope> at_line;
    if (const std::optional<OpLine> line = line_of_node(node.sequence)) at_line.emplace(*line);
    std::optional<RunningRule> running;
    if (pass_.create_graph) running.emplace(waiting.edge->node);

    if (JointNode* joint = node.as_joint()) {
      const std::vector<Tensor> gradients = joint->gradients(waiting.outputs);
      for (size_t input = 0; input < node.edges.size(); ++input) {
        if (gradients[input].defined()) send(node.edges[input], carried(gradients[input]));
      }
    } else {
      const Tensor total =
          node.hooks ? through_hooks(node, waiting.sum.total()) : waiting.sum.total();
      if (collects()) {
        if (collected_.contains(&node)) collected_[&node] = total.clone();
        if (std::ranges::none_of(node.edges, [&](const Edge& edge) { return follows(edge); }))
          return;
      }
      if (node.edges.empty()) add_to_leaf({.node = waiting.edge->node}, total);
      for (size_t input = 0; input < node.edges.size(); ++input) {
        if (follows(node.edges[input])) send(node.edges[input], node.gradient(total, input));
      }
    }
    if (!pass_.retain_graph) node.release();
  }

  Pass pass_;
  detail::GradMode grad_mode_;
  Edges starts_;
  std::map<uint64_t, Waiting, std::greater<>, Recycled<std::pair<const uint64_t, Waiting>>>
      waiting_;

  std::unordered_map<const Node*, bool> takes_each_term_;
  /// Empty until a leaf needs it.
  std::unordered_map<const Node*, int> edge_counts_;

  std::unordered_map<const Node*, Tensor> collected_;
  std::unordered_set<const Node*> needed_;

  const Modes* callers_modes_ = modes();
  const Modes* entered_ = nullptr;
  std::optional<ModeScope> scope_;
};

}  // namespace

Tensor gradient_of(const TensorImpl& leaf) { return has_value(leaf.grad) ? leaf.grad : Tensor(); }

void run_backward(std::span<const Tensor> outputs, std::span<const Tensor> gradients, Pass pass) {
  // If a loss is dropped, so are all its gradients, even those that are not computed from it.
  const TransactionScope whole_pass;
  std::ranges::for_each(outputs, depend_on);
  BackwardPass(outputs, pass).run(gradients);
}

std::vector<Tensor> gradients_for(std::span<const Tensor> inputs, std::span<const Tensor> outputs,
                                  std::span<const Tensor> gradients, Pass pass) {
  if (inputs.empty()) return {};
  BackwardPass backward(outputs, pass);
  backward.collect_gradients_of(inputs);
  backward.run(gradients);
  std::vector<Tensor> found;
  for (const Tensor& input : inputs) found.push_back(backward.collected(input));
  return found;
}

}  // namespace tarry::lazy
