#include "engine/specializer.h"

#include <algorithm>

#include "support/background.h"
#include "support/clock.h"

namespace tarry::engine {
namespace {

/// Lengths drawn at random from a few dozen seldom get this far, and a loop's graphs soon do.
constexpr int64_t kStreakToSpecialize = 16;
/// The results that are kept for graphs which have not come back yet.
constexpr size_t kMaxJobs = 16;

}  // namespace

void Specializer::visit(MemoryCache::Entry& entry, runtime::Device& device, Counts& counts) {
  if (entry.settled || entry.streak < kStreakToSpecialize) return;
  const auto found = std::ranges::find(jobs_, entry.request, &Job::request);
  if (found == jobs_.end()) {
    entry.settled = !entry.executable->has_general_kernels();
    // One at a time, which bounds what the end of the process waits for.
    if (!entry.settled && (jobs_.empty() || jobs_.back()->done)) start(entry);
    return;
  }
  if (!(*found)->done) return;

  const std::shared_ptr<Job> job = std::move(*found);
  jobs_.erase(found);
  entry.settled = true;
  counts.kernel_compiles += job->counts.kernel_compiles;
  counts.kernel_disk_hits += job->counts.kernel_disk_hits;
  if (!job->result) return;
  try {
    entry.executable = device.load(std::move(*job->result));
    ++counts.specializations;
  } catch (const Error&) {
    // The general kernels go on giving the same results.
    return;
  }
}

void Specializer::start(const MemoryCache::Entry& entry) {
  auto job = std::make_shared<Job>();
  job->request = entry.request;
  lowering::Options options = lowering::options_of(entry.request->recipe);
  // The rest of the budget is the libraries' workspace.
  if (options.room != kBoundlessRoom) options.room -= entry.executable->workspace_bytes();
  auto compile = [job, general = entry.executable->shared_message(), backend = backend_, options,
                  disk = disk_] {
    try {
      const double start = now();
      lowering::Compiler compiler(backend, disk);
      compiler.learn(*general);
      job->result = compiler.specialize(job->request->graph, options, &job->counts);
      if (footprint_of(*job->result) > footprint_of(*general)) {
        job->result.reset();
      } else if (disk) {
        disk->store(*job->request, *job->result, now() - start);
        disk->keep(*job->request);
      }
    } catch (const std::exception&) {
      job->result.reset();
    }
    job->done = true;
  };
  if (!Background::for_compiles().post(std::move(compile))) return;
  if (jobs_.size() == kMaxJobs) jobs_.erase(jobs_.begin());
  jobs_.push_back(std::move(job));
}

}  // namespace tarry::engine
