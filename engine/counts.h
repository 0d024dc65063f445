#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <unordered_set>

#include "graph/hash.h"
#include "lowering/kernel_cache.h"
#include "runtime/executable.h"
#include "support/clock.h"

namespace tarry::engine {

/// What has happened on one device since the last clear.
struct Counts : lowering::KernelCounts {
  /// Distinct graphs, whether compiled now or found in a cache.
  std::unordered_set<graph::Hash> graphs;
  /// Input-output pairs that share a buffer, summed over the distinct graphs.
  int64_t aliases = 0;

  int64_t memory_hits = 0;
  int64_t disk_misses = 0;
  /// Both include linking the result.
  Timed disk_loads;
  Timed compiles;

  /// Graphs whose general kernels have been replaced.
  int64_t specializations = 0;

  /// Summed over every run.
  int64_t nodes = 0;
  int64_t copies = 0;
  int64_t collectives = 0;
  int64_t donated_bytes = 0;
  int64_t copied_bytes = 0;
  /// It stays empty on a device that has no card.
  metrics::Estimate estimate;
  Timed recordings;
  /// The calls that made the host wait for the device, by their place in the user's code.
  std::map<std::string, Timed> waits;

  void add_run(const graph::Hash& hash, int64_t node_count, const runtime::Executable& executable) {
    if (graphs.insert(hash).second) aliases += executable.aliases().count;
    nodes += node_count;
    copies += executable.copies().count;
    collectives += executable.collective_count();
    donated_bytes += executable.aliases().bytes;
    copied_bytes += executable.copies().bytes;
  }
};

}  // namespace tarry::engine
