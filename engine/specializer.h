#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <vector>

#include "engine/cache/disk_cache.h"
#include "engine/cache/memory_cache.h"
#include "engine/counts.h"
#include "lowering/compiler.h"
#include "runtime/device.h"

namespace tarry::engine {

/// Compiles a graph again with its sizes as constants, in the background, once it keeps repeating.
class Specializer {
 public:
  Specializer(std::shared_ptr<const lowering::Backend> backend,
              std::shared_ptr<cache::DiskCache> disk)
      : backend_(std::move(backend)), disk_(std::move(disk)) {}

  /// For each hit. It starts a compile that is due, or puts a finished one into `entry`.
  void visit(MemoryCache::Entry& entry, runtime::Device& device, Counts& counts);

 private:
  struct Job {
    std::shared_ptr<const cache::Request> request;
    /// These two belong to the background until `done`. There is no result after a failure.
    std::optional<proto::Executable> result;
    lowering::KernelCounts counts;
    std::atomic<bool> done = false;
  };

  void start(const MemoryCache::Entry& entry);

  std::shared_ptr<const lowering::Backend> backend_;
  std::shared_ptr<cache::DiskCache> disk_;
  /// The newest is last.
  std::vector<std::shared_ptr<Job>> jobs_;
};

}  // namespace tarry::engine
