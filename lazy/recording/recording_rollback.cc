// Dropping a part of the tape. A node is lost if it depends on a lost node, or is in a transaction
// with one. A storage whose value is lost goes back to the one that eager execution would have left
// in it, or has none.

#include <algorithm>

#include "lazy/recording/recording.h"

namespace tarry::lazy {

using graph::kNone;
using graph::NodeId;
using graph::Op;

void Recording::drop_stand_ins() {
  while (!stand_ins_.empty()) {
    const FailureRef failure = stand_ins_.front().failure;
    std::vector<NodeId> nodes;
    std::erase_if(stand_ins_, [&](const StandIn& each) {
      if (each.failure == failure) nodes.push_back(each.node);
      return each.failure == failure;
    });
    drop(nodes, Stop(), failure);
  }
}

void Recording::drop_flattened(std::span<const NodeId> nodes, const FailureRef& failure) {
  std::vector<NodeId> on_tape;
  for (NodeId id = 0; id < renumbered_.size(); ++id) {
    if (renumbered_[id] != kNone && std::ranges::binary_search(nodes, renumbered_[id]))
      on_tape.push_back(id);
  }
  drop(on_tape, {.op = on_tape.front(), .origin = on_tape.front()}, failure);
}

void Recording::abandon(const FailureRef& failure) {
  for (Storage* storage : pending_) {
    storage->writes = storage->ready_writes;
    ++storage->version;
    if (!storage->failure) storage->failure = failure;
  }
  for (const Segment& segment : segments_) {
    if (segment.transaction) segment.transaction->is_dropped = true;
  }
  clear();
}

void Recording::drop(std::span<const NodeId> nodes, Stop stop, const FailureRef& failure) {
  lost_.resize(tape_.size());
  for (const NodeId node : nodes) lost_[node] = true;
  do {
    spread_loss();
  } while (spread_over_transactions());
  if (std::erase_if(collectives_, [&](NodeId collective) { return lost_[collective]; }) > 0)
    lost_collective_ = failure;
  std::erase_if(checks_, [&](const Check& check) { return lost_[check.least]; });
  for (Storage* storage : std::vector(pending_)) roll_back(*storage, stop, failure);
}

void Recording::spread_loss() {
  auto check = checks_.begin();
  for (NodeId id = 0; id < tape_.size(); ++id) {
    bool is_lost =
        std::ranges::any_of(tape_.operands(id), [&](NodeId each) { return lost_[each]; });
    if (check != checks_.end() && check->guarded == id) is_lost |= lost_[(check++)->least];
    if (!is_lost && !lost_[id]) continue;
    for (const NodeId result : tape_.results(id)) lost_[result] = true;
  }
}

/// Returns whether that lost any more nodes.
bool Recording::spread_over_transactions() {
  const auto for_each_node = [&](const auto& visit) {
    for (size_t i = 0; i < segments_.size(); ++i) {
      Transaction* transaction = segments_[i].transaction.get();
      if (transaction == nullptr || !transaction->is_binding) continue;
      const NodeId end = i + 1 < segments_.size() ? segments_[i + 1].first : tape_.size();
      for (NodeId id = segments_[i].first; id < end; ++id) visit(*transaction, id);
    }
  };
  for_each_node([&](Transaction& transaction, NodeId id) {
    if (lost_[id]) transaction.is_dropped = true;
  });
  bool has_spread = false;
  for_each_node([&](const Transaction& transaction, NodeId id) {
    // These lie where they were first used, and later ops share them.
    const bool is_shared = tape_.node(id).op == Op::Input || tape_.node(id).op == Op::Offset;
    if (transaction.is_dropped && !is_shared && !lost_[id]) lost_[id] = has_spread = true;
  });
  return has_spread;
}

Transaction* Recording::binding_transaction(const Assignment& assignment) const {
  if (assignment.segments == 0) return nullptr;
  Transaction* transaction = segments_[assignment.segments - 1].transaction.get();
  return transaction != nullptr && transaction->is_binding ? transaction : nullptr;
}

void Recording::roll_back(Storage& storage, Stop stop, const FailureRef& failure) {
  const auto is_lost = [&] {
    const Transaction* transaction = binding_transaction(storage.assignment);
    return lost_[storage.node] || (transaction != nullptr && transaction->is_dropped);
  };
  if (!is_lost()) return;
  ++storage.version;
  if (!storage.has_unreported_failure()) storage.failure = failure;

  // A transaction is undone whole. Other writes may be half of an update, such as a weight's decay
  // before its step, so those go back to where eager execution would have stopped.
  bool is_torn = false;
  Assignment birth = storage.assignment;
  while (birth.earlier != kNone) birth = history_[birth.earlier].assignment;
  const bool is_unfinished = !storage.buffer && birth.at > stop.origin;
  const auto is_too_late = [&] {
    return is_torn && (is_unfinished || storage.assignment.at > stop.op);
  };
  while (is_lost() || is_too_late()) {
    is_torn |= binding_transaction(storage.assignment) == nullptr;
    if (storage.assignment.earlier == kNone) {
      storage.writes = storage.ready_writes;
      return remove_pending(storage);
    }
    const Replaced& earlier = history_[storage.assignment.earlier];
    storage.node = earlier.node;
    storage.assignment = earlier.assignment;
    --storage.writes;
  }
}

}  // namespace tarry::lazy
