#include "lazy/recording/recording.h"

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "lazy/recording/ancestors.h"

namespace tarry::lazy {

using graph::kNone;
using graph::NodeId;
using graph::Op;

namespace {

constexpr NodeId kLive = 0;

/// `renumbered` marks the live nodes, and is left with their new numbers.
void copy_live(const graph::Graph& tape, std::span<NodeId> renumbered, Flattened& flat) {
  for (NodeId id = 0; id < renumbered.size(); ++id) {
    // An op's results stay together, so they are all live if the first is.
    if (renumbered[tape.first_result(id)] == kNone) continue;
    const bool is_argument = graph::is_run_time_argument(tape.node(id).op);
    if (is_argument) flat.scalars.push_back(tape.packed_attributes(id).back());
    renumbered[id] = flat.graph.add_copy(tape, id, renumbered, /*dropped=*/is_argument ? 1 : 0);
  }
}

}  // namespace

NodeId Recording::value_of(Storage& storage) {
  if (storage.failure) [[unlikely]] {
    if (storage.has_unreported_failure()) {
      const NodeId node = tape_.add(Op::Input, storage.type.dtype, storage.type.sizes);
      stand_ins_.push_back({.node = node, .failure = storage.failure});
      return node;
    }
    storage.check_value();
    storage.failure = nullptr;
  }
  if (storage.is_deferred) [[unlikely]]
    end_deferral(storage, /*is_used=*/true);
  return storage.is_pending() ? storage.node : input_node(storage);
}

NodeId Recording::input_node(Storage& storage) {
  if (storage.input == kNone && !let_go_.empty()) {
    if (const auto known = let_go_.extract(storage.buffer.get())) {
      storage.input = known.mapped();
      inputs_[storage.input].storage = &storage;
      inputs_[storage.input].is_carried = false;
      if (storage.known) known_.assume(inputs_[storage.input].node, *storage.known);
    }
  }
  if (storage.input == kNone) {
    const NodeId node = tape_.add(Op::Input, storage.type.dtype, storage.type.sizes);
    inputs_.emplace_back(storage.buffer, &storage, node);
    storage.input = inputs_.size() - 1;
    if (storage.known) known_.assume(node, *storage.known);
  }
  return inputs_[storage.input].node;
}

void Recording::assign(Storage& storage, NodeId node) {
  // A failure may take it back to its deferred value.
  if (storage.is_deferred) [[unlikely]]
    end_deferral(storage, /*is_used=*/true);
  if (storage.input != kNone && node == inputs_[storage.input].node) {
    storage.ready_writes = storage.writes;
    if (storage.is_pending()) remove_pending(storage);
    return;
  }
  uint32_t earlier = kNone;
  if (storage.is_pending()) {
    earlier = history_.size();
    history_.push_back({.node = storage.node, .assignment = storage.assignment});
  } else {
    pending_.push_back(&storage);
    storage.pending = pending_.size() - 1;
  }
  if (storage.failure) storage.failure = nullptr;
  storage.node = node;
  storage.assignment = {.at = tape_.size(),
                        .segment = static_cast<uint32_t>(segments_.size() - 1),
                        .earlier = earlier};
  storage.assigned_at = assignments_++;
}

void Recording::add_segment() {
  thread_ = &Transaction::current();
  transaction_ = *thread_;
  segments_.push_back({.first = tape_.size(),
                       .transaction = transaction_ ? transaction_->shared_from_this() : nullptr,
                       .thread = std::this_thread::get_id()});
}

bool Recording::has_work_of_other_threads() const {
  return std::ranges::any_of(
      segments_, [](const Segment& each) { return each.thread != std::this_thread::get_id(); });
}

void Recording::remove_pending(Storage& storage) {
  if (storage.is_deferred) end_deferral(storage, /*is_used=*/false);
  pending_[storage.pending] = pending_.back();
  pending_[storage.pending]->pending = storage.pending;
  pending_.pop_back();
  storage.node = kNone;
}

void Recording::let_go(Storage& storage) {
  if (storage.input == kNone) return;
  Input& input = inputs_[storage.input];
  input.storage = nullptr;
  input.label = storage.label;
  let_go_[input.buffer.get()] = std::exchange(storage.input, kNone);
  tidy();
}

void Recording::keep_input_alone(Storage& storage) {
  if (storage.input == kNone) return;
  Input& input = inputs_[std::exchange(storage.input, kNone)];
  input.storage = nullptr;
  input.superseded = storage.is_pending();
  input.label = storage.label;
  dead_input_bytes_ += storage.buffer->bytes();
  if (storage.is_upload) {
    dead_uploads_.bytes += storage.buffer->bytes();
    dead_uploads_.largest = std::max(dead_uploads_.largest, storage.buffer->bytes());
  }
}

void Recording::forget(Storage& storage) {
  keep_input_alone(storage);
  if (storage.is_pending()) remove_pending(storage);
  tidy();
}

void Recording::forget_drafts(Storage& storage) {
  if (!storage.is_pending()) return;
  keep_input_alone(storage);
  storage.buffer = nullptr;
  storage.known = nullptr;
  storage.starts_empty = false;
  storage.assignment.earlier = kNone;
}

template <typename Predicate>
void Recording::flatten(Flattened& flat, std::span<const NodeId> collectives,
                        Predicate must_not_donate) {
  flat.graph.clear();
  flat.scalars.clear();
  std::ranges::sort(flat.outputs, {},
                    [](const Storage* s) { return std::pair(s->node, s->assigned_at); });
  // A buffer that is replaced without being read is an input too, so that it can be donated.
  for (Storage* output : flat.outputs) {
    if (output->buffer) input_node(*output);
  }

  renumbered_.assign(tape_.size(), kNone);
  for (const NodeId collective : collectives) renumbered_[collective] = kLive;
  for (const NodeId value : flat.values) renumbered_[value] = kLive;
  for (const Storage* output : flat.outputs) {
    renumbered_[output->node] = kLive;
    if (output->buffer) renumbered_[inputs_[output->input].node] = kLive;
  }
  mark_ancestors(tape_, renumbered_, kLive);
  copy_live(tape_, renumbered_, flat);

  input_numbers_.clear();
  for (const Input& input : inputs_) {
    input_numbers_.push_back(flat.graph.inputs().size());
    if (renumbered_[input.node] == kNone) continue;
    // The donor rule: nothing else may hold the buffer after the cut. One reference is this
    // recording's. A storage that is pending holds another, which it gives up for its new buffer.
    const bool moves_on = input.storage != nullptr && input.storage->is_pending();
    const bool is_donor = input.buffer.use_count() == (moves_on ? 2 : 1) && !must_not_donate(input);
    flat.graph.add_input(renumbered_[input.node], is_donor, input.superseded);
  }
  for (const Storage* output : flat.outputs) {
    flat.graph.add_output(renumbered_[output->node],
                          output->buffer ? input_numbers_[output->input] : kNone);
  }
  for (const NodeId value : flat.values) flat.graph.add_output(renumbered_[value], kNone);
}

void Recording::flatten(Flattened& flat, Deferral deferral) {
  flat.outputs = pending_;
  flat.checks = 0;
  flat.values.clear();
  const std::vector<NodeId> spared = choose_deferred(flat, deferral);
  flatten(flat, collectives_,
          [&](const Input& input) { return std::ranges::count(spared, input.node) > 0; });
}

void Recording::flatten_part(Flattened& flat, std::span<const NodeId> collectives,
                             const std::vector<bool>& needed_later) {
  const std::unordered_set<const Storage*> outputs(flat.outputs.begin(), flat.outputs.end());
  flatten(flat, collectives, [&](const Input& input) {
    return (input.node < needed_later.size() && needed_later[input.node]) ||
           (input.storage != nullptr && !outputs.contains(input.storage));
  });
}

void Recording::lend_inputs(const std::function<void(std::span<const runtime::BufferRef>)>& use) {
  std::vector<runtime::BufferRef> lent(inputs_.size());
  const auto exchange = [&] {
    size_t count = 0;
    for (Input& input : inputs_) {
      if (renumbered_[input.node] != kNone) input.buffer.swap(lent[count++]);
    }
    return count;
  };
  try {
    use(std::span(lent).first(exchange()));
  } catch (...) {
    exchange();
    throw;
  }
  exchange();
}

std::vector<std::string> Recording::flattened_input_names() const {
  std::vector<std::string> names;
  for (const Input& input : inputs_) {
    if (renumbered_[input.node] != kNone) names.push_back(input.name());
  }
  return names;
}

std::string Recording::name_of(NodeId node) const {
  const auto found = std::ranges::lower_bound(inputs_, node, {}, &Input::node);
  return found != inputs_.end() && found->node == node ? found->name() : "";
}

runtime::BufferRef Recording::buffer_of(NodeId node) const {
  const auto found = std::ranges::lower_bound(inputs_, node, {}, &Input::node);
  return found != inputs_.end() && found->node == node ? found->buffer : nullptr;
}

void Recording::make_ready(Storage& storage, runtime::BufferRef buffer) {
  storage.known = known_.summary(tape_, storage.node, /*is_update=*/storage.buffer != nullptr);
  if (const Transaction* writer = transaction_of(storage.assignment); writer && storage.buffer)
    storage.overwritten_by = writer->number;
  storage.buffer = std::move(buffer);
  storage.is_upload = false;
  storage.ready_writes = storage.writes;
}

void Recording::commit(const Flattened& flat, std::vector<runtime::BufferRef> outputs) {
  for (size_t i = 0; i < flat.outputs.size(); ++i)
    make_ready(*flat.outputs[i], std::move(outputs[i]));
  if (flat.deferred.empty()) return clear();
  carry_over(flat.deferred, flat.values, std::span(outputs).subspan(flat.outputs.size()));
}

void Recording::clear() {
  for (Storage* storage : pending_) {
    storage->node = kNone;
    storage->is_deferred = false;
  }
  deferred_ = 0;
  carried_nodes_ = 0;
  for (const Input& input : inputs_) {
    if (input.storage != nullptr) input.storage->input = kNone;
  }
  tape_.clear();
  inputs_.clear();
  pending_.clear();
  collectives_.clear();
  checks_.clear();
  stand_ins_.clear();
  segments_.clear();
  thread_ = nullptr;
  history_.clear();
  lost_.clear();
  lost_collective_ = nullptr;
  known_.clear();
  dead_input_bytes_ = 0;
  dead_uploads_ = {};
  assignments_ = 0;
  if (!let_go_.empty()) let_go_.clear();
  epoch_ += kRecordings;
}

}  // namespace tarry::lazy
