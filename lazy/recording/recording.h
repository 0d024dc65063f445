#pragma once

#include <cstdint>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "graph/graph.h"
#include "lazy/recording/storage.h"
#include "runtime/stream.h"

namespace tarry::lazy {

/// What a cut hands on: a canonical graph, and what its inputs, scalars and outputs stand for.
struct Flattened {
  graph::Graph graph;
  std::vector<runtime::BufferRef> inputs;
  std::vector<graph::Word> scalars;
  std::vector<Storage*> outputs;
};

/// An Offset on the tape. A Scalar there holds its value as a Constant does.
struct PendingOffset {
  graph::OffsetAttributes kept;
  int64_t value = 0;

  static void fields(auto& self, auto visit) {
    graph::OffsetAttributes::fields(self.kept, visit);
    visit("value", self.value);
  }
};

/// The ops since the last cut, on a tape.
///
/// Nodes are not counted or freed one by one. The tape is in topological order, so the cut finds
/// the live ones in a single backward sweep, and no walk or destructor ever recurses. On the tape,
/// a Scalar or an Offset holds its value as one more attribute, which the cut takes off.
class Recording {
 public:
  explicit Recording(int stream) : stream_(stream), epoch_(stream + runtime::kMaxStreams) {}

  int stream() const { return stream_; }
  graph::Graph& tape() { return tape_; }
  /// Changes whenever the tape is emptied, and with it the meaning of every NodeId. No two streams
  /// have the same.
  uint64_t epoch() const { return epoch_; }
  bool has_pending() const { return !pending_.empty() || has_collectives(); }
  bool has_collectives() const { return !collectives_.empty(); }
  /// The bytes of the inputs that nothing but the recording keeps alive.
  int64_t pinned_bytes() const { return pinned_bytes_; }

  /// The node of the storage's current value. A buffer becomes an input when it is first used.
  graph::NodeId value_of(Storage& storage, std::string_view caller);
  void assign(Storage& storage, graph::NodeId node);
  /// Other ranks wait for it, so it is live whether or not anything uses it.
  void add_collective(graph::NodeId node) { collectives_.push_back(node); }
  /// For a storage, not pending, that another stream is to use. Its buffer stays an input here.
  void let_go(Storage& storage);
  /// For a storage that is being destroyed.
  void forget(Storage& storage);

  /// Writes the live part of the tape into `flat`, reusing its memory.
  void flatten(Flattened& flat);
  /// Of the inputs of the step that was last flattened.
  std::vector<std::string> flattened_input_names() const;
  /// Of an input on the tape.
  std::string name_of(graph::NodeId node) const;

  /// Ends the recording once `flat` is queued, with a buffer for each of its outputs.
  void commit(const Flattened& flat, std::vector<runtime::BufferRef> outputs);
  /// Ends the recording and takes every storage back to its last ready value.
  void abandon();

 private:
  struct Input {
    runtime::BufferRef buffer;
    /// Null once it is destroyed, and while another stream has it.
    Storage* storage;
    graph::NodeId node;
    bool superseded = false;
    /// Its storage's, once that is destroyed.
    Label label;

    std::string name() const { return (storage != nullptr ? storage->label : label).text(); }
  };

  graph::NodeId input_node(Storage& storage);
  void remove_pending(Storage& storage);
  void mark_live(const Flattened& flat);
  void clear();

  int stream_;
  graph::Graph tape_;
  std::vector<Input> inputs_;
  /// The places of those whose storages were let go.
  std::unordered_map<const runtime::Buffer*, uint32_t> let_go_;
  std::vector<Storage*> pending_;
  std::vector<graph::NodeId> collectives_;
  int64_t pinned_bytes_ = 0;
  uint32_t assignments_ = 0;
  uint64_t epoch_;
  /// From the tape's nodes to the step's, and from its inputs to the step's. Kept for their memory.
  std::vector<graph::NodeId> renumbered_;
  std::vector<uint32_t> input_numbers_;
};

}  // namespace tarry::lazy
