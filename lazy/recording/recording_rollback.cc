// Dropping a part of the tape. A node is lost if it depends on a lost node, or is in a transaction
// with one. A storage whose value is lost goes back to the one that eager execution would have left
// in it, or has none.

#include <algorithm>

#include "lazy/recording/recording.h"

namespace tarry::lazy {

using graph::kNone;
using graph::NodeId;
using graph::Op;

bool Recording::is_in_doubt() const {
  return has_checks() || !stand_ins_.empty() ||
         std::ranges::any_of(segments_, [](const Segment& segment) {
           return segment.transaction && segment.transaction->is_dropped;
         });
}

void Recording::drop_dependents() {
  for (const Segment& segment : segments_) {
    if (segment.transaction && segment.transaction->is_dropped)
      drop({}, {.node = segment.first, .is_earlier = true}, segment.transaction->failure);
  }
  while (!stand_ins_.empty()) {
    const FailureRef failure = stand_ins_.front().failure;
    std::vector<NodeId> nodes;
    std::erase_if(stand_ins_, [&](const StandIn& each) {
      if (each.failure == failure) nodes.push_back(each.node);
      return each.failure == failure;
    });
    drop(nodes, {.node = nodes.front(), .is_earlier = true}, failure);
  }
}

std::thread::id Recording::thread_of_flattened(NodeId node) const {
  const auto on_tape =
      static_cast<NodeId>(std::ranges::find(renumbered_, node) - renumbered_.begin());
  return std::prev(std::ranges::upper_bound(segments_, on_tape, {}, &Segment::first))->thread;
}

void Recording::drop_flattened(std::span<const NodeId> nodes, const FailureRef& failure) {
  std::vector<NodeId> on_tape;
  for (NodeId id = 0; id < renumbered_.size(); ++id) {
    if (renumbered_[id] != kNone && std::ranges::binary_search(nodes, renumbered_[id]))
      on_tape.push_back(id);
  }
  if (const FailureRef met = drop(on_tape, {.node = on_tape.front()}, failure)) failure->join(*met);
}

void Recording::abandon(const FailureRef& failure) {
  std::vector<Storage*> deferred;
  for (Storage* storage : pending_) {
    if (storage->is_deferred) {
      deferred.push_back(storage);
      continue;
    }
    storage->writes = storage->ready_writes;
    ++storage->version;
    if (!storage->failure) storage->failure = failure;
  }
  for (const Segment& segment : segments_) {
    if (segment.transaction) segment.transaction->drop(failure);
  }
  deferred.empty() ? clear() : carry_over(deferred, {}, {});
}

FailureRef Recording::drop(std::span<const NodeId> nodes, Stop stop, const FailureRef& failure) {
  lost_.resize(tape_.size());
  Loss loss{.failure = failure};
  for (const NodeId node : nodes) lose(node, loss);
  do {
    spread_to_users(loss);
    loss.has_grown = false;
    spread_over_transactions(loss);
  } while (loss.has_grown);

  if (std::erase_if(collectives_, [&](NodeId collective) { return lost_[collective] != nullptr; }) >
      0)
    lost_collective_ = failure;
  std::erase_if(checks_, [&](const Check& check) { return lost_[check.least] != nullptr; });
  for (Storage* storage : std::vector(pending_)) roll_back(*storage, stop, failure);
  return loss.met;
}

void Recording::lose(NodeId node, Loss& loss) {
  if (!lost_[node]) {
    lost_[node] = loss.failure;
    loss.has_grown = true;
  } else if (lost_[node] != loss.failure && !lost_[node]->is_reported()) {
    loss.met = lost_[node];
  }
}

void Recording::spread_to_users(Loss& loss) {
  const auto is_lost = [&](NodeId node) { return lost_[node] == loss.failure; };
  auto check = checks_.begin();
  for (NodeId id = 0; id < tape_.size(); ++id) {
    bool follows = is_lost(id) || std::ranges::any_of(tape_.operands(id), is_lost);
    if (check != checks_.end() && check->guarded == id) follows |= is_lost((check++)->least);
    if (!follows) continue;
    for (const NodeId result : tape_.results(id)) lose(result, loss);
  }
}

void Recording::spread_over_transactions(Loss& loss) {
  const auto for_each_node = [&](const auto& visit) {
    for (size_t i = 0; i < segments_.size(); ++i) {
      if (!segments_[i].transaction) continue;
      const NodeId end = i + 1 < segments_.size() ? segments_[i + 1].first : tape_.size();
      for (NodeId id = segments_[i].first; id < end; ++id) visit(*segments_[i].transaction, id);
    }
  };
  for_each_node([&](Transaction& transaction, NodeId id) {
    if (lost_[id] == loss.failure) transaction.drop(loss.failure);
  });
  for_each_node([&](const Transaction& transaction, NodeId id) {
    // These lie where they were first used, and later ops share them.
    const bool is_shared = tape_.node(id).op == Op::Input || tape_.node(id).op == Op::Offset;
    if (transaction.is_dropped && transaction.failure == loss.failure && !is_shared) lose(id, loss);
  });
}

Transaction* Recording::transaction_of(const Assignment& assignment) const {
  return segments_[assignment.segment].transaction.get();
}

void Recording::roll_back(Storage& storage, Stop stop, const FailureRef& failure) {
  const auto is_lost = [&] {
    const Transaction* transaction = transaction_of(storage.assignment);
    return lost_[storage.node] || (transaction != nullptr && transaction->is_dropped);
  };
  if (!is_lost()) return;
  ++storage.version;
  if (!storage.has_unreported_failure()) storage.failure = failure;

  // A transaction is undone whole. Other writes may be half of an update, such as a weight's decay
  // before its step, so those go back to where eager execution would have stopped.
  bool is_torn = false;
  const auto is_unusable = [&] {
    if (storage.buffer) return is_torn && (stop.is_earlier || storage.assignment.at > stop.node);
    return (is_torn && storage.assignment.at > stop.node) ||
           (storage.starts_empty && storage.assignment.earlier == kNone);
  };
  while (is_lost() || is_unusable()) {
    is_torn |= transaction_of(storage.assignment) == nullptr;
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
