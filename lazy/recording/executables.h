#pragma once

#include <map>
#include <memory>
#include <string>

#include "lazy/recording/specializer.h"
#include "lowering/compiler.h"
#include "runtime/cache/disk_cache.h"
#include "runtime/counts.h"
#include "runtime/device.h"
#include "runtime/executable_cache.h"

namespace tarry::lazy {

/// Gets one device its executables: from memory, else from the disk, else from the compiler. It
/// also says why a graph was new.
class Executables {
 public:
  struct Setup {
    lowering::Options options;
    /// Null for none.
    std::shared_ptr<runtime::cache::DiskCache> disk;
    /// Whether to explain every compile, and not only a place that keeps compiling.
    bool explain = false;
  };

  Executables(runtime::Device& device, runtime::Counts& counts, Setup setup);

  /// Null unless it is in memory.
  std::shared_ptr<const runtime::Executable> find(const graph::Hash& hash,
                                                  const graph::Graph& graph);
  /// For a graph that is not. It throws GuardTripped if a guard forbids that.
  std::shared_ptr<const runtime::Executable> obtain(const graph::Hash& hash,
                                                    const graph::Graph& graph,
                                                    proto::Origin origin);

  /// Forgets the executables in memory. It keeps the kernels.
  void reset(Setup setup);

 private:
  using Request = runtime::cache::Request;

  std::shared_ptr<const runtime::Executable> load(const Request& request);
  std::shared_ptr<const runtime::Executable> compile(const std::shared_ptr<const Request>& request);
  bool is_worth_looking_for(const Request& request);
  void explain(const Request& request);
  std::string why_new(const Request& request, bool search_disk);

  runtime::Device& device_;
  runtime::Counts& counts_;
  Setup setup_;
  lowering::Compiler compiler_;
  runtime::ExecutableCache memory_;
  Specializer specializer_;
  /// Of the graphs that were not in memory.
  runtime::LruCache<graph::Hash, bool> outlines_;
  /// By the place of their cut.
  std::map<std::string, int> compiles_;
  bool warned_ = false;
};

}  // namespace tarry::lazy
