#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "executable/entry.pb.h"
#include "graph/graph.h"

// Which line of the user's code recorded each node. Finding it takes longer than recording the op,
// so only a dry device always keeps track of that. Any other does in a profile, and for a few cuts
// when a model is new or memory is short.

namespace tarry::lazy {

class Recording;

struct OpLine {
  /// It lasts as long as the process.
  const char* file = "";
  /// Zero if it is not known.
  uint32_t line = 0;
  /// Whether the op is part of the gradient of what that line computed.
  bool is_backward = false;

  friend bool operator==(const OpLine&, const OpLine&) = default;
};

/// While it lives, the ops that this thread records are that line's.
class OpLineScope {
 public:
  explicit OpLineScope(OpLine line);
  ~OpLineScope();
  OpLineScope(const OpLineScope&) = delete;
  OpLineScope& operator=(const OpLineScope&) = delete;

  /// The innermost scope's line, or else that of the C++ code that has called into Tarry.
  static OpLine current();

 private:
  OpLine line_;
  const OpLineScope* outer_;
};

/// The lines of one thread's latest forward ops, by numbers that grow as autograd's nodes are made.
class ForwardLines {
 public:
  /// The first line that a number is given stands.
  void add(uint64_t number, OpLine line);
  /// The line of the least number from that one on, as its gradient has it.
  std::optional<OpLine> backward_from(uint64_t number) const;

 private:
  std::map<uint64_t, OpLine> lines_;
};

/// Tarry's own autograd calls these as it makes a node, and as it comes to it in a backward pass.
/// They do nothing on a thread that has noted no line.
void remember_line_of_node(uint64_t sequence);
std::optional<OpLine> line_of_node(uint64_t sequence);

/// Those of one recording.
class OpLines {
 public:
  OpLines() { ++count(); }
  ~OpLines() { --count(); }
  OpLines(const OpLines&) = delete;
  OpLines& operator=(const OpLines&) = delete;

  /// Whether any recording keeps track of them.
  static bool are_wanted() { return count().load(std::memory_order_relaxed) > 0; }

  /// The nodes that follow are the current line's.
  void note(Recording& recording);
  /// For the graph that the recording last flattened.
  void add_to(proto::Origin& origin, const Recording& recording) const;

 private:
  static std::atomic<int>& count();

  uint64_t epoch_ = 0;
  /// Each line has the nodes from its own up to the next one's.
  std::vector<std::pair<graph::NodeId, OpLine>> starts_;
};

}  // namespace tarry::lazy
