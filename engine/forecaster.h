#pragma once

#include <atomic>
#include <future>
#include <memory>
#include <optional>

#include "graph/graph.h"
#include "lowering/compiler.h"
#include "support/lru_cache.h"

namespace tarry::engine {

/// Compiles in the background the graph that is likely to come next, where a loop's sizes grow by
/// the same amount each time, as they do with a cache of keys. A wrong guess is never asked for.
class Forecaster {
 public:
  struct Compiled {
    proto::Executable executable;
    lowering::KernelCounts counts;
  };

  Forecaster(std::shared_ptr<const lowering::Backend> backend, lowering::Options options,
             std::shared_ptr<KernelStore> disk, std::shared_ptr<lowering::KernelCache> kernels);

  /// Nothing unless it was foreseen. It waits for a compile that has begun.
  std::optional<Compiled> take(const graph::Graph& graph);
  /// For each graph that had to be compiled.
  void observe(const graph::Graph& graph, std::shared_ptr<const proto::Executable> executable);

 private:
  struct Job {
    /// By whichever comes first: the background to compile, or the engine to do without.
    std::atomic_flag is_claimed;
    std::promise<std::optional<Compiled>> result;
  };

  /// Of the graphs that differ only in sizes.
  struct Series {
    graph::Graph last;
    std::optional<graph::Graph> next;
    std::shared_ptr<Job> job;
  };

  /// It belongs to the background.
  struct Workshop;

  static constexpr int64_t kMostSeries = 16;

  std::shared_ptr<Workshop> workshop_;
  LruCache<graph::Hash, std::shared_ptr<Series>> series_{kMostSeries};
};

}  // namespace tarry::engine
