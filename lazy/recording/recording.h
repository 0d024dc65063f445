#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <optional>
#include <string_view>
#include <thread>
#include <unordered_map>
#include <vector>

#include "graph/graph.h"
#include "lazy/recording/check.h"
#include "lazy/recording/known_values.h"
#include "lazy/recording/storage.h"
#include "lazy/recording/transaction.h"
#include "runtime/stream.h"

namespace tarry::lazy {

/// Each stream has a recording, and captures have one more, which never runs. Those after that are
/// the default stream's too, for threads that would otherwise cut one another's steps.
inline constexpr int kCaptureStream = runtime::kMaxStreams;
inline constexpr int kThreadRecordings = 64;
inline constexpr int kRecordings = kCaptureStream + 1 + kThreadRecordings;

/// What a cut hands on: a canonical graph, and what its scalars and outputs stand for.
struct Flattened {
  graph::Graph graph;
  std::vector<graph::Word> scalars;
  std::vector<Storage*> outputs;
  /// In a graph that decides checks: how many.
  size_t checks = 0;
  /// The nodes of the tape that are its last outputs.
  std::vector<graph::NodeId> values;
  /// The storages that stay pending. The `values` are then what they are computed from.
  std::vector<Storage*> deferred;
};

/// Which large values that nothing has read a cut may leave pending.
enum class Deferral : uint8_t { None, AsBefore, Any };

/// The memory for values that a graph in the middle of a step hands on to the rest of it.
struct Allowance {
  /// If they need no more than this, all are kept.
  int64_t for_all = INT64_MAX;
  /// Otherwise the latest are, up to this, and the others are computed again.
  int64_t for_some = INT64_MAX;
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
  explicit Recording(int stream) : stream_(stream), epoch_(stream + kRecordings) {}

  int stream() const { return stream_; }
  graph::Graph& tape() { return tape_; }
  /// Changes whenever the tape is emptied, and with it the meaning of every NodeId. No two streams
  /// have the same.
  uint64_t epoch() const { return epoch_; }
  bool has_pending() const {
    return pending_.size() > deferred_ || has_collectives() || has_checks();
  }
  bool has_checks() const { return !checks_.empty(); }
  const std::deque<Check>& checks() const { return checks_; }
  /// Whether it has a check to decide, or depends on an earlier failure.
  bool is_in_doubt() const;
  bool has_collectives() const { return !collectives_.empty(); }
  /// The bytes of the inputs that nothing but the recording keeps alive.
  int64_t dead_input_bytes() const { return dead_input_bytes_; }
  struct Uploads {
    int64_t bytes = 0;
    int64_t largest = 0;
  };
  /// Those of them that came from the host.
  Uploads dead_uploads() const { return dead_uploads_; }

  KnownValues& known() { return known_; }

  /// The nodes that follow are this thread's, and belong to its transaction if it is in one.
  void enter() {
    Transaction* const& current = Transaction::current();
    if (&current != thread_ || current != transaction_) add_segment();
  }

  bool has_work_of_other_threads() const;

  /// The node of the storage's current value. A buffer becomes an input when it is first used.
  graph::NodeId value_of(Storage& storage);
  void assign(Storage& storage, graph::NodeId node);
  /// Other ranks wait for it, so it is live whether or not anything uses it.
  void add_collective(graph::NodeId node) { collectives_.push_back(node); }
  /// Eager execution would raise for it, so it too is live whether or not anything uses it.
  void add_check(Check check) { checks_.push_back(std::move(check)); }
  /// For a storage, not pending, that another stream is to use. Its buffer stays an input here.
  void let_go(Storage& storage);
  /// For a storage that is being destroyed.
  void forget(Storage& storage);
  /// The storage's earlier values were drafts, which no user has seen. So if its pending value is
  /// dropped, it has none.
  void forget_drafts(Storage& storage);

  /// For a storage that the next cut must compute, even if an earlier one deferred it.
  void demand(const Storage& storage);
  /// The same for all that are deferred. Returns whether there were any.
  bool demand_all();

  /// Writes the live part of the tape into `flat`, reusing its memory.
  void flatten(Flattened& flat, Deferral deferral = Deferral::None);
  /// Calls `use` with the inputs of the step that was last flattened. They are lent and not shared,
  /// since counting references to them would be a good part of a small step's time.
  void lend_inputs(const std::function<void(std::span<const runtime::BufferRef>)>& use);
  /// Of those inputs.
  std::vector<std::string> flattened_input_names() const;
  /// For each node of the tape, its number in that step, or kNone.
  std::span<const graph::NodeId> flattened_nodes() const { return renumbered_; }
  /// Of an input on the tape.
  std::string name_of(graph::NodeId node) const;
  /// Null if it has none.
  runtime::BufferRef buffer_of(graph::NodeId node) const;

  /// Ends the recording once `flat` is queued, with a buffer for each of its outputs.
  void commit(const Flattened& flat, std::vector<runtime::BufferRef> outputs);
  /// Writes into `flat` the part of the tape that decides the first checks.
  void flatten_checks(Flattened& flat, Allowance allowance = {});
  /// For a read in a forward pass, given the whole tape in `flat`. If its outputs are too large to
  /// keep, this leaves there only the part that the storage needs, and returns true.
  bool flatten_read(Flattened& flat, const Storage& storage, Allowance allowance);
  /// Once either part is queued: drops what depends on a check that fails, and makes inputs of the
  /// other values that it computed. `read` waits for an int64, and a check passes if that gives
  /// none.
  void commit_part(const Flattened& flat, std::vector<runtime::BufferRef> outputs,
                   const std::function<std::optional<int64_t>(const runtime::Buffer&)>& read);

  /// Why a collective has been dropped, or null.
  const FailureRef& lost_collective() const { return lost_collective_; }

  /// Ends the recording if nothing is pending any more, but for what is deferred.
  void tidy() {
    if (has_pending()) return;
    if (deferred_ == 0) return clear();
    if (tape_.size() > carried_nodes_) carry_over(std::vector(pending_), {}, {});
  }

  /// Drops what depends on a failure of an earlier cut.
  void drop_dependents();
  /// The thread that recorded a node of the graph that was last flattened.
  std::thread::id thread_of_flattened(graph::NodeId node) const;
  /// Drops what depends on some nodes of the graph that was last flattened.
  void drop_flattened(std::span<const graph::NodeId> nodes, const FailureRef& failure);
  /// Ends the recording and takes every storage back to its last ready or deferred value.
  void abandon(const FailureRef& failure);

 private:
  struct Input {
    runtime::BufferRef buffer;
    /// Null once it is destroyed, and while another stream has it.
    Storage* storage;
    graph::NodeId node;
    bool superseded = false;
    /// Only deferred storages have read it.
    bool is_carried = false;
    /// Its storage's, once that is destroyed.
    Label label;

    std::string name() const { return (storage != nullptr ? storage->label : label).text(); }
  };

  /// The nodes from `first` up to the next segment.
  struct Segment {
    graph::NodeId first;
    std::shared_ptr<Transaction> transaction;
    std::thread::id thread;
  };

  /// A value that a pending storage had before it was written to again.
  struct Replaced {
    graph::NodeId node;
    Assignment assignment;
  };

  /// An input with no buffer, which is dropped before any graph is made.
  struct StandIn {
    graph::NodeId node;
    FailureRef failure;
  };

  /// Where on the tape eager execution would have stopped.
  struct Stop {
    graph::NodeId node = 0;
    /// Whether it would really have stopped before the last cut.
    bool is_earlier = false;
  };

  /// A failure as it spreads.
  struct Loss {
    FailureRef failure;
    /// Another failure, one of whose nodes it has reached.
    FailureRef met;
    bool has_grown = false;
  };

  graph::NodeId input_node(Storage& storage);
  void add_segment();
  void remove_pending(Storage& storage);
  /// For a storage that gives up its buffer, which the tape may still read.
  void keep_input_alone(Storage& storage);

  /// Flattens what `flat`'s outputs and values and the `collectives` need. No input is a donor that
  /// `must_not_donate`.
  template <typename Predicate>
  void flatten(Flattened& flat, std::span<const graph::NodeId> collectives,
               Predicate must_not_donate);
  void flatten_part(Flattened& flat, std::span<const graph::NodeId> collectives,
                    const std::vector<bool>& needed_later);
  void make_ready(Storage& storage, runtime::BufferRef buffer);

  // These are in recording_parts.cc.
  std::vector<bool> needed_by_checks(const Flattened& flat) const;
  std::vector<bool> needed_later(Flattened& flat, const std::vector<bool>& needed_now,
                                 int64_t bytes) const;
  void make_inputs(std::span<const graph::NodeId> nodes, std::span<runtime::BufferRef> buffers);

  void release_dead_inputs();

  // These are in recording_deferral.cc.
  /// Moves some of the outputs of `flat` to its deferred storages. Returns the inputs that they
  /// read.
  std::vector<graph::NodeId> choose_deferred(Flattened& flat, Deferral deferral);
  /// Starts a new tape that has only what those storages are computed from. The `values` have
  /// `buffers`.
  void carry_over(std::span<Storage* const> storages, std::span<const graph::NodeId> values,
                  std::span<runtime::BufferRef> buffers);
  void end_deferral(Storage& storage, bool is_used);

  // These are in recording_rollback.cc.
  /// Returns an earlier failure that some of the same work depends on, or null.
  FailureRef drop(std::span<const graph::NodeId> nodes, Stop stop, const FailureRef& failure);
  void lose(graph::NodeId node, Loss& loss);
  void spread_to_users(Loss& loss);
  void spread_over_transactions(Loss& loss);
  Transaction* transaction_of(const Assignment& assignment) const;
  void roll_back(Storage& storage, Stop stop, const FailureRef& failure);

  void clear();

  int stream_;
  graph::Graph tape_;
  std::vector<Input> inputs_;
  /// The places of those whose storages were let go.
  std::unordered_map<const runtime::Buffer*, uint32_t> let_go_;
  std::vector<Storage*> pending_;
  /// How many of those are deferred, and how many nodes of the tape were carried for them.
  size_t deferred_ = 0;
  graph::NodeId carried_nodes_ = 0;
  /// How many deferred storages in a row have been used after all.
  int deferrals_regretted_ = 0;
  std::vector<graph::NodeId> collectives_;
  std::deque<Check> checks_;
  std::vector<StandIn> stand_ins_;
  std::vector<Segment> segments_;
  /// Those of the last segment.
  Transaction* const* thread_ = nullptr;
  Transaction* transaction_ = nullptr;
  std::vector<Replaced> history_;
  /// Why each node was dropped, or null. It is empty until one is.
  std::vector<FailureRef> lost_;
  FailureRef lost_collective_;
  KnownValues known_;
  int64_t dead_input_bytes_ = 0;
  Uploads dead_uploads_;
  uint32_t assignments_ = 0;
  uint64_t epoch_;
  /// From the tape's nodes to the step's, and from its inputs to the step's. Kept for their memory.
  std::vector<graph::NodeId> renumbered_;
  std::vector<uint32_t> input_numbers_;
};

}  // namespace tarry::lazy
