// A script often holds a model's logits through the cut after backward, and never reads them. As an
// output they would have to exist whole. So they stay pending, and the next tape starts with their
// *recipe*: the matmul and the elementwise ops after it, over the head's input and its weight.
//
// That weight's buffer cannot be donated meanwhile. If the script does use its logits step after
// step, computing them twice would be a loss, and they are outputs again.

#include <algorithm>
#include <set>

#include "graph/logits.h"
#include "lazy/recording/ancestors.h"
#include "lazy/recording/recording.h"

namespace tarry::lazy {
namespace {

using graph::Kind;
using graph::kNone;
using graph::NodeId;
using graph::Op;

constexpr int kMostRegrets = 2;
/// No smaller tensor is looked at, which keeps a small step's cut quick.
constexpr int64_t kLeastElements = int64_t{1} << 21;
constexpr size_t kMostNodes = 64;

struct Recipe {
  NodeId matmul = kNone;
  /// Inputs, and values that must become inputs.
  std::vector<NodeId> sources;
};

bool is_view_of_input(const graph::Graph& tape, NodeId node) {
  while (tape.node(node).op == Op::View) node = tape.operands(node)[0];
  return tape.node(node).op == Op::Input;
}

/// Nothing unless the value follows from a head's matmul, and from values that are far smaller.
std::optional<Recipe> recipe_of(const graph::Graph& tape, NodeId value) {
  Recipe recipe;
  const int64_t elements = tape.type(value).numel();
  // An operand comes before its user, so the set is met from its end as it grows.
  std::set<NodeId> nodes = {value};
  for (auto each = nodes.end(); each != nodes.begin();) {
    const NodeId node = *--each;
    const Op op = tape.node(node).op;
    const auto operands = tape.operands(node);
    const bool is_wide = 4 * tape.type(node).numel() >= elements;
    const bool is_head = op == Op::Matmul && recipe.matmul == kNone &&
                         graph::may_make_logits(tape.sizes(operands[0]), tape.sizes(operands[1]));
    const bool is_repeated = is_head || op == Op::View || (graph::is_elementwise(op) && is_wide) ||
                             (op == Op::Convert && is_view_of_input(tape, operands[0])) ||
                             (op != Op::Input && graph::info(op).kind == Kind::Source);
    if (nodes.size() > kMostNodes || (!is_repeated && op != Op::Input && is_wide))
      return std::nullopt;
    if (is_head) recipe.matmul = node;
    if (is_repeated) {
      nodes.insert(operands.begin(), operands.end());
    } else {
      recipe.sources.push_back(node);
    }
  }
  return recipe.matmul != kNone ? std::optional(std::move(recipe)) : std::nullopt;
}

/// Whether a needed node reduces each row of what follows from the matmul, as a loss does. A
/// weight's gradient may have the shape of logits, but it is never used in that way.
bool feeds_loss(const graph::Graph& tape, NodeId matmul, const std::vector<bool>& is_needed) {
  std::vector<bool> follows(tape.size());
  follows[matmul] = true;
  for (NodeId id = matmul + 1; id < tape.size(); ++id) {
    const auto operands = tape.operands(id);
    if (!is_needed[id] ||
        std::ranges::none_of(operands, [&](NodeId each) { return follows[each]; }))
      continue;
    const Op op = tape.node(id).op;
    follows[id] = graph::info(op).kind == Kind::Strided || graph::is_elementwise(op);
    if (graph::info(op).kind != Kind::Reduction) continue;
    const int64_t rows = tape.type(id).numel();
    if (rows > 1 && rows * tape.sizes(operands[0]).back() == tape.type(operands[0]).numel())
      return true;
  }
  return false;
}

}  // namespace

std::vector<NodeId> Recording::choose_deferred(Flattened& flat, Deferral deferral) {
  flat.deferred.clear();
  if (deferral == Deferral::None) return {};
  const bool takes_more = deferral == Deferral::Any && deferrals_regretted_ < kMostRegrets;
  // A buffer that is lent may be written to.
  const auto is_lent = [&](NodeId node) {
    const auto input = std::ranges::lower_bound(inputs_, node, {}, &Input::node);
    return input != inputs_.end() && input->node == node &&
           input->buffer.use_count() > (input->storage != nullptr ? 2 : 1);
  };
  const auto pays = [&](const Storage& storage, const Recipe& recipe) {
    int64_t bytes = 0;
    for (const NodeId source : recipe.sources) bytes += tape_.type(source).bytes();
    return bytes < storage.type.bytes() && std::ranges::none_of(recipe.sources, is_lent);
  };
  std::vector<std::pair<Storage*, Recipe>> candidates;
  std::erase_if(flat.outputs, [&](Storage* storage) {
    if (!storage->is_deferred &&
        (!takes_more || storage->buffer || storage->failure || storage->numel < kLeastElements))
      return false;
    std::optional<Recipe> recipe = recipe_of(tape_, storage->node);
    if (!recipe || (!storage->is_deferred && !pays(*storage, *recipe))) return false;
    candidates.emplace_back(storage, std::move(*recipe));
    return true;
  });
  if (candidates.empty()) return {};

  // Logits that no loss needs are what the script is after.
  std::vector<bool> is_needed(tape_.size());
  for (const Storage* output : flat.outputs) is_needed[output->node] = true;
  mark_ancestors(tape_, is_needed, true);
  std::set<NodeId> sources;
  for (const auto& [storage, recipe] : candidates) {
    const bool stays = storage->is_deferred || feeds_loss(tape_, recipe.matmul, is_needed);
    (stays ? flat.deferred : flat.outputs).push_back(storage);
    if (stays) sources.insert(recipe.sources.begin(), recipe.sources.end());
  }
  std::vector<NodeId> inputs;
  for (const NodeId source : sources)
    (tape_.node(source).op == Op::Input ? inputs : flat.values).push_back(source);
  return inputs;
}

void Recording::carry_over(std::span<Storage* const> storages, std::span<const NodeId> values,
                           std::span<runtime::BufferRef> buffers) {
  const auto held_for = [&](NodeId node) -> runtime::BufferRef* {
    if (const auto value = std::ranges::find(values, node); value != values.end())
      return &buffers[value - values.begin()];
    if (tape_.node(node).op != Op::Input) return nullptr;
    return &std::ranges::lower_bound(inputs_, node, {}, &Input::node)->buffer;
  };
  std::vector<bool> is_carried(tape_.size());
  for (const Storage* storage : storages) is_carried[storage->node] = true;
  for (NodeId id = tape_.size(); id-- > 0;) {
    if (!is_carried[id] || held_for(id) != nullptr) continue;
    for (const NodeId operand : tape_.operands(id)) is_carried[operand] = true;
  }

  graph::Graph next;
  std::vector<Input> inputs;
  std::vector<NodeId> renumbered(tape_.size(), kNone);
  for (NodeId id = 0; id < tape_.size(); ++id) {
    if (!is_carried[id]) continue;
    runtime::BufferRef* buffer = held_for(id);
    renumbered[id] = buffer != nullptr ? next.add(Op::Input, tape_.node(id).dtype, tape_.sizes(id))
                                       : next.add_copy(tape_, id, renumbered, /*dropped=*/0);
    if (buffer != nullptr) {
      inputs.push_back(
          {.buffer = *buffer, .storage = nullptr, .node = renumbered[id], .is_carried = true});
    }
  }
  std::vector<NodeId> nodes;
  for (const Storage* storage : storages) nodes.push_back(renumbered[storage->node]);

  clear();
  tape_ = next;
  carried_nodes_ = tape_.size();
  inputs_ = std::move(inputs);
  for (uint32_t i = 0; i < inputs_.size(); ++i) let_go_[inputs_[i].buffer.get()] = i;
  segments_.push_back({.first = 0, .thread = std::this_thread::get_id()});
  for (size_t i = 0; i < storages.size(); ++i) {
    assign(*storages[i], nodes[i]);
    storages[i]->is_deferred = true;
  }
  deferred_ = storages.size();
}

void Recording::demand(const Storage& storage) {
  if (storage.is_deferred) end_deferral(*pending_[storage.pending], /*is_used=*/true);
}

bool Recording::demand_all() {
  if (deferred_ == 0) return false;
  for (const Storage* storage : pending_) demand(*storage);
  return true;
}

void Recording::end_deferral(Storage& storage, bool is_used) {
  storage.is_deferred = false;
  --deferred_;
  deferrals_regretted_ = is_used ? deferrals_regretted_ + 1 : 0;
  if (!is_used && deferred_ > 0) return;
  for (Input& input : inputs_) {
    // Once no recipe is left, an old weight need not wait for the next cut.
    if (!std::exchange(input.is_carried, false) || is_used) continue;
    let_go_.erase(input.buffer.get());
    input.buffer = nullptr;
  }
}

}  // namespace tarry::lazy
