// An executable is looked for in memory, then on the disk, and is otherwise compiled. The *room* is
// the memory that the allocator has left for a step. A plan that had to change to fit in
// it is kept under a key of its own, so the plain plan stays there for when there is more.

#include "engine/executables.h"

#include <bit>
#include <cstdio>
#include <utility>

#include "engine/backends.h"
#include "engine/shortage.h"
#include "engine/watchers.h"
#include "graph/fail.h"
#include "inspection/difference.h"
#include "inspection/recomputation.h"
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

/// The place in memory of the plan for a graph that did not fit in that room as it was.
graph::Hash fitted(graph::Hash hash, int64_t room) {
  hash.low ^= static_cast<uint64_t>(budget_within(room));
  return hash;
}

/// False only if no plan for it could have so large a footprint.
bool may_exceed(const graph::Graph& graph, int64_t room) {
  constexpr double kCopies = 4;
  double bytes = 0;
  for (graph::NodeId id = 0; id < graph.size(); ++id)
    bytes += static_cast<double>(graph.type(id).bytes());
  return kCopies * bytes > static_cast<double>(room);
}

/// If the line cannot be written, fmt::print would throw, and the step be dropped for it.
void say(const std::string& line) { std::fputs(("tarry: " + line + "\n").c_str(), stderr); }

}  // namespace

Executables::Executables(runtime::Device& device, Counts& counts, Setup setup)
    : device_(device),
      counts_(counts),
      setup_(std::move(setup)),
      backend_(backend_of(device)),
      compiler_(backend_, setup_.disk, setup_.kernels),
      specializer_(backend_, setup_.disk),
      forecaster_(backend_, setup_.options, setup_.disk, setup_.kernels),
      structures_(kMaxStructures) {
  device.keep_plans_in(setup_.disk);
}

std::shared_ptr<const runtime::Executable> Executables::find_in_memory(const graph::Hash& hash,
                                                                       const graph::Graph& graph,
                                                                       int64_t room) {
  MemoryCache::Entry* known = memory_.find(hash, graph);
  if (known == nullptr || !known->executable->fits_in(room))
    known = memory_.find(fitted(hash, room), graph);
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

std::shared_ptr<const runtime::Executable> Executables::load_or_compile(const graph::Hash& hash,
                                                                        const graph::Graph& graph,
                                                                        proto::Origin origin,
                                                                        int64_t room) {
  const auto shared = std::make_shared<Request>(Request{
      .graph = graph, .origin = std::move(origin), .recipe = backend_->recipe(setup_.options)});
  Request& request = *shared;
  auto executable = guards().against_loading == 0 ? load(request, room) : nullptr;
  if (!executable && guards().against_compiling > 0) {
    throw GuardTripped(fmt::format(
        "NoCompileGuard: {} cut a new graph: {}", inspection::cut_text(request.origin.cut()),
        why_new(request, /*search_disk=*/guards().against_loading == 0)));
  }
  if (!executable) {
    explain(request);
    executable = compile(shared, room);
  }
  const bool was_replanned = request.recipe.memory_budget() > 0;
  if (!was_replanned) memory_.insert(hash, {.request = shared, .executable = executable});
  if (was_replanned || !executable->fits_in(room))
    memory_.insert(fitted(hash, room), {.request = shared, .executable = executable});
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

std::shared_ptr<const runtime::Executable> Executables::load_if_fits(const Request& request,
                                                                     int64_t room) {
  const double start = now();
  try {
    std::optional<proto::Executable> stored = setup_.disk->find(request);
    if (!stored || footprint_of(*stored) > room) return nullptr;
    auto executable = device_.load(std::move(*stored));
    if (!executable->fits_in(room)) return nullptr;
    compiler_.learn(executable->message());
    counts_.disk_loads.add(now() - start);
    return executable;
  } catch (const Error&) {
    // It may have been stored where the libraries were others. If the fault is not the entry's, it
    // comes again after the compile.
    return nullptr;
  }
}

std::shared_ptr<const runtime::Executable> Executables::load(Request& request, int64_t room) {
  if (!setup_.disk) return nullptr;
  auto executable = is_worth_looking_for(request) ? load_if_fits(request, room) : nullptr;
  if (!executable && may_exceed(request.graph, room)) {
    request.recipe.set_memory_budget(budget_within(room));
    executable = load_if_fits(request, room);
    if (!executable) request.recipe.clear_memory_budget();
  }
  if (!executable) ++counts_.disk_misses;
  return executable;
}

proto::Executable Executables::lower(const graph::Graph& graph, int64_t room) {
  std::optional<Forecaster::Compiled> foreseen = forecaster_.take(graph);
  if (!foreseen || footprint_of(foreseen->executable) > room) {
    lowering::Options options = setup_.options;
    options.room = room;
    return compiler_.compile(graph, options, &counts_);
  }
  counts_.kernel_memory_hits += foreseen->counts.kernel_memory_hits;
  counts_.kernel_disk_hits += foreseen->counts.kernel_disk_hits;
  counts_.kernel_compiles += foreseen->counts.kernel_compiles;
  compiler_.learn(foreseen->executable);
  return std::move(foreseen->executable);
}

std::shared_ptr<const runtime::Executable> Executables::compile(
    const std::shared_ptr<Request>& request, int64_t room) {
  const double start = now();
  const int64_t kernels_before = counts_.kernel_compiles;
  std::shared_ptr<const runtime::Executable> executable;
  // This repeats if cuDNN declines a call, or if the libraries' workspace leaves too little room.
  for (int64_t room_for_plan = room; !executable;) {
    proto::Executable compiled = lower(request->graph, room_for_plan);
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
    // The libraries say what workspace they want only as a plan is loaded.
    const int64_t room_after_workspace = budget_within(room) - executable->workspace_bytes();
    const bool was_replanned = executable->message().unlimited_bytes() > 0;
    if (!executable->fits_in(was_replanned ? budget_within(room) : room) &&
        footprint_of(executable->message()) <= room_for_plan &&
        room_after_workspace < room_for_plan) {
      room_for_plan = room_after_workspace;
      executable = nullptr;
    }
  }
  if (executable->message().unlimited_bytes() > 0) {
    request->recipe.set_memory_budget(budget_within(room));
    if (setup_.explain) {
      say(fmt::format("it is {} under the memory limit: {}", inspection::short_hash(request->key()),
                      inspection::recomputation_text(
                          inspection::recomputation_of(request->origin, executable->message()))));
    }
  }
  forecaster_.observe(request->graph, executable->shared_message());
  const auto declined = device_.declined_calls();
  if (setup_.disk && !(declined && declined->has_failed_build())) {
    const auto store = [disk = setup_.disk, request, message = executable->shared_message(),
                        seconds = now() - start] { disk->store(*request, *message, seconds); };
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
    say(fmt::format("compiling {} for {}: {}", inspection::short_hash(request.key()), place,
                    why_new(request, /*search_disk=*/true)));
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
  if (!difference)
    return "its entry in the cache could not be loaded, or needs more memory than is left";
  return fmt::format("{} (against {})", *difference, inspection::short_hash(nearest->key()));
}

}  // namespace tarry::engine
