#pragma once

#include <map>
#include <memory>
#include <string>

#include "engine/cache/disk_cache.h"
#include "engine/cache/memory_cache.h"
#include "engine/counts.h"
#include "engine/forecaster.h"
#include "engine/specializer.h"
#include "lowering/compiler.h"
#include "runtime/device.h"

namespace tarry::engine {

struct Setup {
  lowering::Options options;
  /// Steps are planned for no more than this, whatever the device has.
  int64_t most_room = kBoundlessRoom;
  /// Null for none.
  std::shared_ptr<cache::DiskCache> disk;
  /// Devices of one model can share their kernels.
  std::shared_ptr<lowering::KernelCache> kernels = std::make_shared<lowering::KernelCache>();
  /// Whether to explain every compile, and not only a place that keeps compiling.
  bool explain = false;
};

/// Gets one device its executables: from memory, else from the disk, else from the compiler. It
/// also says why a graph was new.
class Executables {
 public:
  Executables(runtime::Device& device, Counts& counts, Setup setup);

  /// Null unless it is in memory. This function and the next give an executable that fits in
  /// `room`, or else the smallest that the compiler can make.
  std::shared_ptr<const runtime::Executable> find_in_memory(const graph::Hash& hash,
                                                            const graph::Graph& graph,
                                                            int64_t room);
  /// For a graph that is not in memory. It throws GuardTripped if a guard forbids a new graph.
  std::shared_ptr<const runtime::Executable> load_or_compile(const graph::Hash& hash,
                                                             const graph::Graph& graph,
                                                             proto::Origin origin,
                                                             int64_t room = kBoundlessRoom);

 private:
  using Request = cache::Request;

  /// These give the request a memory budget, if the executable was planned for one.
  std::shared_ptr<const runtime::Executable> load(Request& request, int64_t room);
  std::shared_ptr<const runtime::Executable> compile(const std::shared_ptr<Request>& request,
                                                     int64_t room);
  std::shared_ptr<const runtime::Executable> load_if_fits(const Request& request, int64_t room);
  proto::Executable lower(const graph::Graph& graph, int64_t room);
  bool is_worth_looking_for(const Request& request);
  void explain(const Request& request);
  std::string why_new(const Request& request, bool search_disk);

  runtime::Device& device_;
  Counts& counts_;
  Setup setup_;
  std::shared_ptr<const lowering::Backend> backend_;
  lowering::Compiler compiler_;
  MemoryCache memory_;
  Specializer specializer_;
  Forecaster forecaster_;
  /// The structure hashes of the graphs that were not in memory.
  LruCache<graph::Hash, bool> structures_;
  /// By the place of their cut.
  std::map<std::string, int> compiles_;
  bool warned_ = false;
};

}  // namespace tarry::engine
