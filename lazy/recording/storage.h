#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "graph/graph.h"
#include "runtime/buffer.h"

namespace tarry::lazy {

class Session;

/// What reports call a storage: a parameter's name, and then such a role as ".grad".
struct Label {
  std::shared_ptr<const std::string> name;
  const char* role = "";

  std::string text() const { return name ? *name + role : ""; }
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
  /// False if the only step that would have given it a value failed.
  bool has_value() const { return is_pending() || buffer || numel == 0; }
  void check_value(std::string_view caller) const;
  /// Whether the offsets of its views are run-time arguments.
  bool offsets_vary() const { return buffer || inherits_varying_offsets; }

  Session& session;
  const graph::Type type;
  const int64_t numel;
  /// The last ready value. It stays while a node is pending, in case the cut fails.
  runtime::BufferRef buffer;
  graph::NodeId node = graph::kNone;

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
  /// For the clone or the gradient of an old storage, which is indexed as that one is.
  bool inherits_varying_offsets = false;
  Label label;
};

}  // namespace tarry::lazy
