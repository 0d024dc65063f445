#pragma once

#include <functional>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "engine/counts.h"
#include "engine/executables.h"
#include "graph/graph.h"
#include "runtime/device.h"

namespace tarry::engine {

class DryValues;

/// A graph with what it is to run on. All of it is borrowed for the length of a call.
struct Invocation {
  const graph::Graph& graph;
  std::span<const runtime::BufferRef> inputs;
  /// In the order of the graph's Scalar and Offset nodes.
  std::span<const graph::Word> scalars;
  int stream = 0;
  /// Where the graph came from, for messages. It is called only when one may be needed.
  std::function<proto::Origin()> origin = [] { return proto::Origin(); };
};

/// Runs graphs on one device: it finds or compiles the executable, queues it, and keeps the counts.
/// It knows nothing of tensors. Any thread may call it, and they take turns.
class Engine {
 public:
  /// `name` is the device's, in profiles.
  Engine(runtime::Device& device, std::string name, Setup setup);

  /// Queues a run and returns a buffer for each output. If this throws, nothing was queued and no
  /// input has changed. It throws GuardTripped if one of this thread's guards forbids the graph.
  std::vector<runtime::BufferRef> run(const Invocation& invocation);

  /// What was alive at the allocator's peak. Empty if no run made that peak.
  std::string peak_table();

  /// For other work that is queued on a stream, such as an upload.
  template <typename Action>
  auto with_stream(int number, const Action& action) {
    const std::scoped_lock lock(mutex_);
    return action(device_.stream(number));
  }

  template <typename Action>
  auto with_counts(const Action& action) {
    const std::scoped_lock lock(mutex_);
    return action(counts_);
  }

 private:
  /// The last run to raise the allocator's peak.
  struct Peak {
    int64_t bytes;
    graph::Graph graph;
    proto::Origin origin;
    std::shared_ptr<const proto::Executable> executable;
  };

  std::vector<runtime::BufferRef> queue(
      const Invocation& invocation, const graph::Hash& hash,
      const std::shared_ptr<const runtime::Executable>& executable);

  std::mutex mutex_;
  runtime::Device& device_;
  std::string name_;
  int64_t most_room_;
  Counts counts_;
  Executables executables_;
  std::optional<Peak> peak_;
  /// Null unless the device is dry.
  std::shared_ptr<DryValues> dry_values_;
};

}  // namespace tarry::engine
