#pragma once

#include <vector>

#include <llvm/ADT/STLFunctionalExtras.h>

#include "graph/hash.h"
#include "runtime/cuda/context.h"
#include "support/lru_cache.h"

namespace tarry::runtime::cuda {

/// Takes a stream out of capture, whatever happened in it, and drops what was captured.
void discard_capture(CUstream stream);

/// The CUDA graphs of one executable, by the addresses that are fixed in them.
///
/// Addresses are captured when they come a second time. Those that keep changing are forgotten
/// before that, and once the cache is full a capture must be earned by replays. So neither costs
/// much.
class Replays {
 public:
  explicit Replays(const Context& context) : context_(context) {}

  /// One for each stretch of the run.
  using Graphs = std::vector<Owned<CUgraphExec>>;
  /// Empty if the run should be launched step by step. `launch` must put a stretch on `stream`.
  const Graphs& find(const graph::Hash& addresses, CUstream stream, size_t stretches,
                     llvm::function_ref<void(size_t)> launch);

 private:
  static constexpr int64_t kMaxReplays = 16;
  static constexpr int64_t kReplaysPerCapture = 16;

  Owned<CUgraphExec> capture(CUstream stream, llvm::function_ref<void()> launch) const;

  const Context& context_;
  /// Empty for addresses that have come once.
  LruCache<graph::Hash, Graphs> graphs_{kMaxReplays};
  /// In replays.
  int64_t credit_ = kMaxReplays * kReplaysPerCapture;
  int64_t misses_ = 0;
  bool cannot_capture_ = false;
};

}  // namespace tarry::runtime::cuda
