#include "lazy/recording/executables.h"

#include <cstdio>
#include <utility>

#include "graph/fail.h"
#include "inspection/difference.h"
#include "inspection/words.h"
#include "lazy/recording/watchers.h"

namespace tarry::lazy {
namespace {

/// More than a loop needs for its first steps, its absent gradients and its last batch.
constexpr int kCompilesBeforeWarning = 10;
constexpr size_t kMaxCompared = 64;

}  // namespace

Executables::Executables(runtime::Device& device, runtime::Counts& counts, Setup setup)
    : device_(device),
      counts_(counts),
      setup_(std::move(setup)),
      compiler_(device.target(), setup_.disk) {}

void Executables::reset(Setup setup) {
  setup_ = std::move(setup);
  compiler_.set_disk(setup_.disk);
  memory_ = runtime::ExecutableCache();
  compiles_.clear();
  warned_ = false;
}

std::shared_ptr<const runtime::Executable> Executables::find(const graph::Hash& hash,
                                                             const graph::Graph& graph) {
  auto known = memory_.find(hash, graph);
  if (known) ++counts_.memory_hits;
  return known;
}

std::shared_ptr<const runtime::Executable> Executables::obtain(const graph::Hash& hash,
                                                               const graph::Graph& graph,
                                                               proto::Origin origin) {
  Request request{.graph = graph,
                  .origin = std::move(origin),
                  .recipe = lowering::recipe_of(device_.target(), setup_.options)};
  auto executable = guards().against_loading == 0 ? load(request) : nullptr;
  if (!executable && guards().against_compiling > 0) {
    throw GuardTripped(fmt::format(
        "NoCompileGuard: {} cut a new graph: {}", inspection::cut_text(request.origin.cut()),
        why_new(request, /*search_disk=*/guards().against_loading == 0)));
  }
  if (!executable) {
    explain(request);
    executable = compile(request);
  }
  memory_.insert(hash, std::move(request), executable);
  return executable;
}

std::shared_ptr<const runtime::Executable> Executables::load(const Request& request) {
  if (!setup_.disk) return nullptr;
  const double start = runtime::now();
  try {
    if (std::optional<proto::Executable> stored = setup_.disk->find(request)) {
      auto executable = device_.load(std::move(*stored));
      counts_.disk_loads.add(runtime::now() - start);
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

std::shared_ptr<const runtime::Executable> Executables::compile(const Request& request) {
  const double start = runtime::now();
  std::shared_ptr<const runtime::Executable> executable;
  lowering::Options options = setup_.options;
  try {
    executable = device_.load(compiler_.compile(request.graph, options, &counts_));
  } catch (const runtime::EpilogueRefused&) {
    options.epilogues = false;
    executable = device_.load(compiler_.compile(request.graph, options, &counts_));
  }
  if (setup_.disk) {
    setup_.disk->store({.request = request,
                        .executable = executable->message(),
                        .compile_seconds = runtime::now() - start});
  }
  counts_.compiles.add(runtime::now() - start);
  return executable;
}

void Executables::explain(const Request& request) {
  const std::string place = inspection::cut_text(request.origin.cut());
  if (setup_.explain) {
    fmt::print(stderr, "tarry: compiling {} for {}: {}\n", inspection::short_hash(request.key()),
               place, why_new(request, /*search_disk=*/true));
  } else if (!warned_ && ++compiles_[place] == kCompilesBeforeWarning) {
    warned_ = true;
    fmt::print(stderr,
               "tarry: warning: {} has compiled {} graphs. The last: {}. TARRY_EXPLAIN=1 explains "
               "each one.\n",
               place, kCompilesBeforeWarning, why_new(request, /*search_disk=*/false));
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

}  // namespace tarry::lazy
