#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "graph/graph.h"
#include "lazy/recording/failure.h"
#include "lazy/recording/known_values.h"
#include "runtime/buffer.h"

namespace tarry::lazy {

class Session;

/// What reports call a storage: a parameter's name, and then such a role as ".grad".
struct Label {
  std::shared_ptr<const std::string> name;
  const char* role = "";

  std::string text() const { return name ? *name + role : ""; }
};

/// When a pending storage was given its node. A cut that drops the node goes back along these.
struct Assignment {
  /// How many nodes the tape had.
  graph::NodeId at = 0;
  /// Which segment of the tape that was in.
  uint32_t segment = 0;
  /// The place in the recording's history of the pending value that it replaced, if there was one.
  uint32_t earlier = graph::kNone;
};

/// A flat array of elements, and its current value: a pending node, or else a buffer.
///
/// The recording points back at the storages that it involves, so all that can change here is
/// guarded by the session's lock. A storage must not be destroyed while that is held.
struct Storage {
  Storage(Session& session, const graph::Type& type)
      : session(session), type(type), numel(type.numel()) {}
  ~Storage();
  Storage(const Storage&) = delete;
  Storage& operator=(const Storage&) = delete;

  bool is_pending() const { return node != graph::kNone; }
  bool has_unreported_failure() const { return failure && !failure->is_reported(); }
  /// False if the only work that would have given it a value was dropped, and the user knows.
  bool has_value() const {
    return is_pending() || buffer || numel == 0 || has_unreported_failure();
  }
  void check_value() const;
  /// Whether the offsets of its views are run-time arguments.
  bool offsets_vary() const { return buffer || inherits_varying_offsets; }

  Session& session;
  const graph::Type type;
  const int64_t numel;
  /// The last ready value. It stays while a node is pending, in case the cut fails.
  runtime::BufferRef buffer;
  /// What the host knows of the buffer's elements, or null.
  std::shared_ptr<const Known> known;
  /// Why its last write was dropped. Until that is reported, what is computed from it is dropped
  /// too. Afterwards it has the value from before that write, if there was one.
  FailureRef failure;
  graph::NodeId node = graph::kNone;
  Assignment assignment;

  /// The stream whose recording the rest refers to. No other recording points back at it.
  int stream = 0;
  /// Its places among the recording's inputs and pending storages.
  uint32_t input = graph::kNone;
  uint32_t pending = graph::kNone;
  /// Orders two storages that were given the same node.
  uint32_t assigned_at = 0;

  /// Changes whenever the value does, so that autograd can tell that what it saved is gone.
  std::atomic<uint64_t> version = 0;
  /// The in-place writes that the value has had, and how many of them the buffer has had.
  uint64_t writes = 0;
  uint64_t ready_writes = 0;
  /// The number of the last transaction that has overwritten the buffer, which no cut can undo.
  uint64_t overwritten_by = 0;
  /// For the clone or the gradient of an old storage, which is indexed as that one is.
  bool inherits_varying_offsets = false;
  /// Whether its first value only stands for memory that has not been written.
  bool starts_empty = false;
  /// Whether a cut has left it pending, and nothing has used it since.
  bool is_deferred = false;
  /// Whether the buffer came from the host.
  bool is_upload = false;
  Label label;
};

}  // namespace tarry::lazy
