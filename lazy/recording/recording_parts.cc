// A cut runs a tape that has checks in two graphs, and the host waits between them:
//
//   first graph    what the checks need            -> their verdicts, and the costly values that
//   host           drops what failed                  the second graph needs too
//   second graph   the rest, with those as inputs
//
// The first graph overwrites nothing that a failed check would have to give back, and the second
// never sees a bad value. Cheap values are computed in both, so a check of `labels + 1` leaves the
// step's own graph as it would be without it.
//
// A read in the forward pass is split off in the same way if memory is short. Its graph would
// otherwise have to hand on every activation, and backward could recompute none of them.

#include <algorithm>
#include <map>
#include <ranges>

#include "lazy/recording/ancestors.h"
#include "lazy/recording/recording.h"

namespace tarry::lazy {
namespace {

using graph::Kind;
using graph::kNone;
using graph::NodeId;
using graph::Op;

/// The nodes that are not worth computing twice: those that are, or follow, more than a map.
std::vector<bool> costly_nodes(const graph::Graph& tape) {
  std::vector<bool> costly(tape.size());
  for (NodeId id = 0; id < tape.size(); ++id) {
    const Op op = tape.node(id).op;
    const Kind kind = graph::info(op).kind;
    costly[id] = (kind != Kind::Source && kind != Kind::Strided && !graph::is_elementwise(op)) ||
                 std::ranges::any_of(tape.operands(id), [&](NodeId each) { return costly[each]; });
  }
  return costly;
}

int64_t bytes_of(const graph::Graph& tape, const auto& nodes) {
  int64_t bytes = 0;
  for (const NodeId node : nodes) bytes += tape.type(node).bytes();
  return bytes;
}

}  // namespace

std::vector<bool> Recording::needed_by_checks(const Flattened& flat) const {
  std::vector<bool> needed(tape_.size());
  for (const Check& check : checks_ | std::views::take(flat.checks))
    needed[check.least] = needed[check.greatest] = true;
  mark_ancestors(tape_, needed, true);
  // Collectives keep their order, so if one is needed, the earlier ones run too.
  const auto last = std::ranges::find_if(collectives_.rbegin(), collectives_.rend(),
                                         [&](NodeId collective) { return needed[collective]; });
  for (auto earlier = last; earlier != collectives_.rend(); ++earlier) needed[*earlier] = true;
  if (last != collectives_.rend()) mark_ancestors(tape_, needed, true);
  return needed;
}

/// What the rest of the tape will need. Those of them that the first graph is to keep, up to that
/// many `bytes`, are added to the values of `flat`.
std::vector<bool> Recording::needed_later(Flattened& flat, const std::vector<bool>& needed_now,
                                          int64_t bytes) const {
  std::vector<bool> later(tape_.size());
  std::vector<bool> is_output(tape_.size());
  std::vector<bool> stays(pending_.size(), true);
  for (const Storage* output : flat.outputs) {
    is_output[output->node] = true;
    stays[output->pending] = false;
  }
  for (const Storage* storage : pending_) {
    if (!stays[storage->pending]) continue;
    later[storage->node] = true;
    // A failure may yet take it back to an earlier value.
    for (uint32_t i = storage->assignment.earlier; i != kNone; i = history_[i].assignment.earlier)
      later[history_[i].node] = true;
  }
  for (const NodeId collective : collectives_)
    later[collective] = later[collective] || !needed_now[collective];
  for (const Check& check : checks_ | std::views::drop(flat.checks))
    later[check.least] = later[check.greatest] = true;

  const std::vector<bool> costly = costly_nodes(tape_);
  const auto is_kept = [&](NodeId id) {
    const Op op = tape_.node(id).op;
    if (!needed_now[id] || !costly[id] || op == Op::View) return false;
    bytes -= bytes_of(tape_, tape_.results(id));
    return bytes >= 0 || graph::info(op).kind == Kind::Collective;
  };
  for (NodeId id = tape_.size(); id-- > 0;) {
    if (!later[id] || is_output[id]) continue;
    if (tape_.node(id).result > 0) {
      later[tape_.first_result(id)] = true;
    } else if (is_kept(id)) {
      std::ranges::copy(tape_.results(id), std::back_inserter(flat.values));
    } else {
      for (const NodeId operand : tape_.operands(id)) later[operand] = true;
    }
  }
  return later;
}

void Recording::flatten_checks(Flattened& flat, Allowance allowance) {
  // No collective may send what has not been checked, so a check that follows one waits its turn.
  const auto next = std::ranges::upper_bound(collectives_, checks_.front().guarded);
  flat.checks = std::ranges::count_if(checks_, [&](const Check& check) {
    return next == collectives_.end() || check.guarded < *next;
  });
  flat.values.clear();
  for (const Check& check : checks_ | std::views::take(flat.checks))
    flat.values.insert(flat.values.end(), {check.least, check.greatest});
  const std::vector<bool> needed = needed_by_checks(flat);

  // An update in place that comes before the checks, as of a cache of keys, stays in place.
  flat.outputs.clear();
  std::ranges::copy_if(pending_, std::back_inserter(flat.outputs), [&](const Storage* storage) {
    const NodeId node = storage->node;
    return storage->buffer && needed[node] && tape_.node(node).op != Op::Input &&
           tape_.results(node).size() == 1 && storage->assignment.at <= checks_.front().least &&
           transaction_of(storage->assignment) == nullptr;
  });

  std::vector<NodeId> collectives;
  std::ranges::copy_if(collectives_, std::back_inserter(collectives),
                       [&](NodeId collective) { return needed[collective]; });
  std::vector<bool> later = needed_later(flat, needed, INT64_MAX);
  if (bytes_of(tape_, flat.values) > std::max(allowance.for_all, allowance.for_some)) {
    flat.values.resize(2 * flat.checks);
    later = needed_later(flat, needed, allowance.for_some);
  }
  flatten_part(flat, collectives, later);
}

bool Recording::flatten_read(Flattened& flat, const Storage& storage, Allowance allowance) {
  int64_t bytes = 0;
  int64_t largest = 0;
  for (const Storage* output : flat.outputs) {
    if (output->buffer) continue;
    bytes += output->type.bytes();
    largest = std::max(largest, output->type.bytes());
  }
  // Backward works on a few such values at a time.
  if (bytes + 2 * largest <= allowance.for_all || bytes <= 2 * allowance.for_some) return false;
  // After a backward pass or an update, the read may be the only cut that its loop has.
  const bool is_forward = std::ranges::none_of(segments_, [](const Segment& each) {
    return each.transaction && each.transaction->follows_forward;
  });
  if (!is_forward || has_collectives() || !storage.is_pending() ||
      tape_.node(storage.node).op == Op::Input || tape_.results(storage.node).size() > 1)
    return false;

  std::vector<bool> needed(tape_.size());
  needed[storage.node] = true;
  mark_ancestors(tape_, needed, true);
  flat.outputs = {pending_[storage.pending]};
  flat.values.clear();
  flatten_part(flat, {}, needed_later(flat, needed, allowance.for_some));
  return true;
}

void Recording::commit_part(
    const Flattened& flat, std::vector<runtime::BufferRef> outputs,
    const std::function<std::optional<int64_t>(const runtime::Buffer&)>& read) {
  std::erase_if(collectives_, [&](NodeId collective) { return renumbered_[collective] != kNone; });
  auto flattened = flat.graph.inputs().begin();
  for (Input& input : inputs_) {
    if (renumbered_[input.node] == kNone || (flattened++)->donor == 0) continue;
    let_go_.erase(input.buffer.get());
    input.buffer = nullptr;
  }

  std::vector<NodeId> nodes;
  for (size_t i = 0; i < flat.outputs.size(); ++i) {
    Storage& storage = *flat.outputs[i];
    nodes.push_back(storage.node);
    if (storage.input != kNone) inputs_[std::exchange(storage.input, kNone)].storage = nullptr;
    make_ready(storage, outputs[i]);
    remove_pending(storage);
  }
  nodes.insert(nodes.end(), flat.values.begin(), flat.values.end());

  // A failure also drops the later checks of what it spoiled, so each is looked for first.
  std::map<NodeId, FailureRef> by_source;
  for (size_t i = flat.outputs.size(); i < flat.outputs.size() + 2 * flat.checks; i += 2) {
    if (checks_.empty() || checks_.front().least != nodes[i]) continue;
    const Check check = std::move(checks_.front());
    checks_.pop_front();
    const std::optional<int64_t> least = read(*outputs[i]);
    const std::optional<int64_t> greatest = read(*outputs[i + 1]);
    const FailureRef failure = least && greatest ? check.verdict({*least, *greatest}) : nullptr;
    if (!failure) continue;
    const FailureRef met = drop({&check.guarded, 1}, {.node = check.least}, failure);
    // It is one mistake if it spoils the same work as another, or lies in the same tensor.
    const FailureRef& first = by_source.try_emplace(check.source, failure).first->second;
    failure->join(met ? *met : *first);
  }
  make_inputs(nodes, outputs);
  release_dead_inputs();
}

/// A loop that only reads may go on for long with one tape.
void Recording::release_dead_inputs() {
  const std::vector<bool> none(tape_.size());
  Flattened nothing;
  const std::vector<bool> is_needed = needed_later(nothing, none, /*bytes=*/0);
  for (Input& input : inputs_) {
    if (input.storage == nullptr && !is_needed[input.node] && !let_go_.contains(input.buffer.get()))
      input.buffer = nullptr;
  }
}

void Recording::make_inputs(std::span<const NodeId> nodes, std::span<runtime::BufferRef> buffers) {
  for (size_t i = 0; i < nodes.size(); ++i) {
    if (tape_.node(nodes[i]).op == Op::Input) continue;
    tape_.replace_by_input(nodes[i]);
    inputs_.push_back({.buffer = std::move(buffers[i]), .storage = nullptr, .node = nodes[i]});
  }
  // A graph lists its inputs in the order of their nodes.
  std::ranges::sort(inputs_, {}, &Input::node);
  for (uint32_t i = 0; i < inputs_.size(); ++i) {
    if (inputs_[i].storage != nullptr) inputs_[i].storage->input = i;
    if (const auto known = let_go_.find(inputs_[i].buffer.get()); known != let_go_.end())
      known->second = i;
  }
}

}  // namespace tarry::lazy
