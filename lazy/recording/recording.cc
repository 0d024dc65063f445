#include "lazy/recording/recording.h"

#include <algorithm>
#include <utility>

namespace tarry::lazy {

using graph::kNone;
using graph::NodeId;
using graph::Op;

namespace {

/// `renumbered` marks the live nodes, and is left with their new numbers.
void copy_live(const graph::Graph& tape, std::span<NodeId> renumbered, Flattened& flat) {
  for (NodeId id = 0; id < renumbered.size(); ++id) {
    // An op's results stay together, so they are all live if the first is.
    if (renumbered[tape.first_result(id)] == kNone) continue;
    const Op op = tape.node(id).op;
    const bool is_argument = op == Op::Scalar || op == Op::Offset;
    if (is_argument) flat.scalars.push_back(tape.packed_attributes(id).back());
    renumbered[id] = flat.graph.add_copy(tape, id, renumbered, /*dropped=*/is_argument ? 1 : 0);
  }
}

}  // namespace

NodeId Recording::value_of(Storage& storage, std::string_view caller) {
  if (storage.is_pending()) return storage.node;
  storage.check_value(caller);
  return input_node(storage);
}

NodeId Recording::input_node(Storage& storage) {
  if (storage.input == kNone && !let_go_.empty()) {
    if (const auto known = let_go_.extract(storage.buffer.get())) {
      storage.input = known.mapped();
      inputs_[storage.input].storage = &storage;
    }
  }
  if (storage.input == kNone) {
    const NodeId node = tape_.add(Op::Input, storage.type.dtype, storage.type.sizes);
    inputs_.push_back({.buffer = storage.buffer, .storage = &storage, .node = node});
    storage.input = inputs_.size() - 1;
  }
  return inputs_[storage.input].node;
}

void Recording::assign(Storage& storage, NodeId node) {
  if (storage.input != kNone && node == inputs_[storage.input].node) {
    storage.ready_writes = storage.writes;
    if (storage.is_pending()) remove_pending(storage);
    return;
  }
  if (!storage.is_pending()) {
    pending_.push_back(&storage);
    storage.pending = pending_.size() - 1;
  }
  storage.node = node;
  storage.assigned_at = assignments_++;
}

void Recording::remove_pending(Storage& storage) {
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
  if (!has_pending()) clear();
}

void Recording::forget(Storage& storage) {
  if (storage.input != kNone) {
    inputs_[storage.input].storage = nullptr;
    inputs_[storage.input].superseded = storage.is_pending();
    inputs_[storage.input].label = std::move(storage.label);
    pinned_bytes_ += storage.buffer->bytes();
  }
  if (storage.is_pending()) remove_pending(storage);
  if (!has_pending()) clear();
}

void Recording::mark_live(const Flattened& flat) {
  constexpr NodeId kLive = 0;
  renumbered_.assign(tape_.size(), kNone);
  for (const NodeId collective : collectives_) renumbered_[collective] = kLive;
  for (const Storage* output : flat.outputs) {
    renumbered_[output->node] = kLive;
    if (output->buffer) renumbered_[inputs_[output->input].node] = kLive;
  }
  for (NodeId id = tape_.size(); id-- > 0;) {
    if (renumbered_[id] == kNone) continue;
    if (tape_.node(id).result > 0) renumbered_[tape_.first_result(id)] = kLive;
    for (const NodeId operand : tape_.operands(id)) renumbered_[operand] = kLive;
  }
}

void Recording::flatten(Flattened& flat) {
  flat.graph.clear();
  flat.inputs.clear();
  flat.scalars.clear();
  flat.outputs = pending_;
  std::ranges::sort(flat.outputs, {},
                    [](const Storage* s) { return std::pair(s->node, s->assigned_at); });
  // A buffer that is replaced without being read is an input too, so that it can be donated.
  for (Storage* output : flat.outputs) {
    if (output->buffer) input_node(*output);
  }
  mark_live(flat);

  copy_live(tape_, renumbered_, flat);

  input_numbers_.clear();
  for (const Input& input : inputs_) {
    input_numbers_.push_back(flat.inputs.size());
    if (renumbered_[input.node] == kNone) continue;
    // The donor rule: once the storage moves on, this recording is all that holds the buffer.
    const bool moves_on = input.storage != nullptr && input.storage->is_pending();
    flat.graph.add_input(renumbered_[input.node], input.buffer.use_count() == (moves_on ? 2 : 1),
                         input.superseded);
    flat.inputs.push_back(input.buffer);
  }
  for (const Storage* output : flat.outputs) {
    flat.graph.add_output(renumbered_[output->node],
                          output->buffer ? input_numbers_[output->input] : kNone);
  }
}

std::vector<std::string> Recording::flattened_input_names() const {
  std::vector<std::string> names;
  for (const Input& input : inputs_) {
    if (renumbered_[input.node] != kNone) names.push_back(input.name());
  }
  return names;
}

std::string Recording::name_of(NodeId node) const {
  return std::ranges::lower_bound(inputs_, node, {}, &Input::node)->name();
}

void Recording::commit(const Flattened& flat, std::vector<runtime::BufferRef> outputs) {
  for (size_t i = 0; i < outputs.size(); ++i) {
    Storage& storage = *flat.outputs[i];
    storage.buffer = std::move(outputs[i]);
    storage.ready_writes = storage.writes;
  }
  clear();
}

void Recording::abandon() {
  for (Storage* storage : pending_) {
    storage->writes = storage->ready_writes;
    ++storage->version;
  }
  clear();
}

void Recording::clear() {
  for (Storage* storage : pending_) storage->node = kNone;
  for (const Input& input : inputs_) {
    if (input.storage != nullptr) input.storage->input = kNone;
  }
  tape_.clear();
  inputs_.clear();
  pending_.clear();
  collectives_.clear();
  pinned_bytes_ = 0;
  assignments_ = 0;
  if (!let_go_.empty()) let_go_.clear();
  epoch_ += runtime::kMaxStreams;
}

}  // namespace tarry::lazy
