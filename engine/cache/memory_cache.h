#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "executable/entry.h"
#include "runtime/executable.h"
#include "support/lru_cache.h"

namespace tarry::engine {

/// The loaded executables of one device and one set of compile options, by graph hash.
///
/// A graph is *passing* until it comes a second time, and then *steady*. Each kind has a share of
/// the bound to itself, so graphs that never come again push out only one another.
class MemoryCache {
 public:
  static constexpr int64_t kDefaultBytes = int64_t{256} << 20;

  struct Entry {
    std::shared_ptr<const cache::Request> request;
    std::shared_ptr<const runtime::Executable> executable;
    /// How many times it has been found. Those in a streak came close after one another.
    int64_t hits = 0;
    int64_t streak = 0;
    int64_t last_use = 0;
    /// No better executable is to come.
    bool settled = false;
  };

  explicit MemoryCache(int64_t bytes = kDefaultBytes);

  /// Null unless the graph stored under `hash` is this very graph. It lasts until the next call.
  Entry* find(const graph::Hash& hash, const graph::Graph& graph);
  void insert(const graph::Hash& hash, Entry entry);

  /// Up to `count`, the most recently used first. They last until the next call.
  std::vector<const cache::Request*> recent(size_t count) const;

 private:
  LruCache<graph::Hash, Entry> passing_;
  LruCache<graph::Hash, Entry> steady_;
  /// What has been inserted, so that a graph which comes back after it was dropped is steady.
  LruCache<graph::Hash, bool> met_;
  int64_t least_passing_bytes_;
  int64_t clock_ = 0;
};

}  // namespace tarry::engine
