#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <vector>

#include "lowering/compiler.h"
#include "runtime/device.h"
#include "runtime/executable_cache.h"

namespace tarry::lazy {

/// Compiles a graph again with its sizes as constants, in the background, once it keeps repeating.
class Specializer {
 public:
  Specializer(lowering::Options options, std::shared_ptr<runtime::cache::DiskCache> disk)
      : options_(options), disk_(std::move(disk)) {}

  /// For each hit. It starts a compile that is due, or puts a finished one into `entry`.
  void visit(runtime::ExecutableCache::Entry& entry, runtime::Device& device,
             runtime::Counts& counts);

 private:
  struct Job {
    std::shared_ptr<const runtime::cache::Request> request;
    /// These two belong to the background until `done`. There is no result after a failure.
    std::optional<proto::Executable> result;
    runtime::Counts counts;
    std::atomic<bool> done = false;
  };

  void start(const runtime::ExecutableCache::Entry& entry, const runtime::Target& target);

  lowering::Options options_;
  std::shared_ptr<runtime::cache::DiskCache> disk_;
  /// The newest is last.
  std::vector<std::shared_ptr<Job>> jobs_;
};

}  // namespace tarry::lazy
