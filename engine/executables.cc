#include "engine/executables.h"

#include <bit>
#include <cstdio>
#include <utility>

#include "engine/backends.h"
#include "engine/shortage.h"
#include "engine/watchers.h"
#include "graph/fail.h"
#include "inspection/difference.h"
#include "inspection/words.h"
#include "runtime/declined_calls.h"
#include "support/background.h"
#include "support/warning.h"

namespace tarry::engine {
namespace {

/// More than a loop needs for its first steps, its absent gradients and its last batch.
constexpr int kCompilesBeforeWarning = 10;
constexpr size_t kMaxCompared = 64;
constexpr int64_t kMaxStructures = 1024;

}  // namespace

Executables::Executables(runtime::Device& device, Counts& counts, Setup setup)
    : device_(device),
      counts_(counts),
      setup_(std::move(setup)),
      backend_(backend_of(device)),
      compiler_(backend_, setup_.disk, setup_.kernels),
      specializer_(backend_, setup_.options, setup_.disk),
      forecaster_(backend_, setup_.options, setup_.disk, setup_.kernels),
      structures_(kMaxStructures) {
  device.keep_plans_in(setup_.disk);
}

std::shared_ptr<const runtime::Executable> Executables::find(const graph::Hash& hash,
                                                             const graph::Graph& graph) {
  MemoryCache::Entry* known = memory_.find(hash, graph);
  if (known == nullptr) return nullptr;
  ++counts_.memory_hits;
  // Ever more seldom, and yet often enough that the disk sees which graphs are in use.
  if (setup_.disk && std::has_single_bit(static_cast<uint64_t>(known->hits))) {
    Background::for_disk().post(
        [disk = setup_.disk, request = known->request] { disk->keep(*request); });
  }
  specializer_.visit(*known, device_, counts_);
  return known->executable;
}

std::shared_ptr<const runtime::Executable> Executables::obtain(const graph::Hash& hash,
                                                               const graph::Graph& graph,
                                                               proto::Origin origin) {
  const auto shared = std::make_shared<const Request>(Request{
      .graph = graph, .origin = std::move(origin), .recipe = backend_->recipe(setup_.options)});
  const Request& request = *shared;
  auto executable = guards().against_loading == 0 ? load(request) : nullptr;
  if (!executable && guards().against_compiling > 0) {
    throw GuardTripped(fmt::format(
        "NoCompileGuard: {} cut a new graph: {}", inspection::cut_text(request.origin.cut()),
        why_new(request, /*search_disk=*/guards().against_loading == 0)));
  }
  if (!executable) {
    explain(request);
    executable = compile(shared);
  }
  memory_.insert(hash, {.request = shared, .executable = executable});
  return executable;
}

/// A known graph at new sizes is quickly made, so it does not wait to hear that the disk lacks it.
bool Executables::is_worth_looking_for(const Request& request) {
  const graph::Hash structure = request.graph.structure_hash();
  if (structures_.find(structure) == nullptr) {
    structures_.insert(structure, true, 1);
    return true;
  }
  if (!setup_.disk->may_hold(request)) return false;
  Background::for_disk().post([disk = setup_.disk] { disk->take_stock(); });
  return true;
}

std::shared_ptr<const runtime::Executable> Executables::load(const Request& request) {
  if (!setup_.disk) return nullptr;
  const double start = now();
  try {
    if (auto stored = is_worth_looking_for(request) ? setup_.disk->find(request) : std::nullopt) {
      auto executable = device_.load(std::move(*stored));
      compiler_.learn(executable->message());
      counts_.disk_loads.add(now() - start);
      return executable;
    }
  } catch (const Error&) {
    // It may have been stored where the libraries were others. If the fault is not the entry's, it
    // comes again after the compile.
    ++counts_.disk_misses;
    return nullptr;
  }
  ++counts_.disk_misses;
  return nullptr;
}

proto::Executable Executables::lower(const graph::Graph& graph) {
  std::optional<Forecaster::Compiled> foreseen = forecaster_.take(graph);
  if (!foreseen) return compiler_.compile(graph, setup_.options, &counts_);
  counts_.kernel_memory_hits += foreseen->counts.kernel_memory_hits;
  counts_.kernel_disk_hits += foreseen->counts.kernel_disk_hits;
  counts_.kernel_compiles += foreseen->counts.kernel_compiles;
  compiler_.learn(foreseen->executable);
  return std::move(foreseen->executable);
}

std::shared_ptr<const runtime::Executable> Executables::compile(
    const std::shared_ptr<const Request>& request) {
  const double start = now();
  const int64_t kernels_before = counts_.kernel_compiles;
  std::shared_ptr<const runtime::Executable> executable;
  while (!executable) {
    proto::Executable compiled = lower(request->graph);
    try {
      device_.check_could_fit(compiled);
    } catch (const runtime::OutOfMemory& error) {
      report_shortage(error, device_, request->graph, request->origin, compiled);
    }
    try {
      executable = device_.load(std::move(compiled));
    } catch (const runtime::Declined&) {
      // The back end now does without those calls, and the other kernels are already made.
      continue;
    }
  }
  forecaster_.observe(request->graph, executable->shared_message());
  const auto declined = device_.declined_calls();
  if (setup_.disk && !(declined && declined->has_failed_build())) {
    const auto store = [disk = setup_.disk, request, message = executable->shared_message(),
                        seconds = now() - start] {
      disk->store({.request = *request, .executable = *message, .compile_seconds = seconds});
    };
    // What was slow to make is safe before the step runs.
    if (counts_.kernel_compiles > kernels_before) {
      store();
    } else {
      Background::for_disk().post(store);
    }
  }
  counts_.compiles.add(now() - start);
  return executable;
}

void Executables::explain(const Request& request) {
  const std::string place = inspection::cut_text(request.origin.cut());
  if (setup_.explain) {
    // If the line cannot be written, fmt::print would throw, and the step be dropped for it.
    const std::string line =
        fmt::format("tarry: compiling {} for {}: {}\n", inspection::short_hash(request.key()),
                    place, why_new(request, /*search_disk=*/true));
    std::fputs(line.c_str(), stderr);
  } else if (!warned_ && ++compiles_[place] == kCompilesBeforeWarning) {
    warned_ = true;
    warn("{} has compiled {} graphs. The last: {}. TARRY_EXPLAIN=1 explains each one.", place,
         kCompilesBeforeWarning, why_new(request, /*search_disk=*/false));
  }
}

std::string Executables::why_new(const Request& request, bool search_disk) {
  std::vector<const Request*> known = memory_.recent(kMaxCompared);
  const std::vector<Request> stored =
      search_disk && setup_.disk ? setup_.disk->neighbours(request) : std::vector<Request>();
  for (const Request& each : stored) known.push_back(&each);
  const Request* nearest = inspection::nearest(known, request);
  if (nearest == nullptr) return "no known graph is like it";
  const std::optional<std::string> difference = inspection::first_difference(*nearest, request);
  if (!difference) return "its entry in the cache could not be loaded";
  return fmt::format("{} (against {})", *difference, inspection::short_hash(nearest->key()));
}

}  // namespace tarry::engine
