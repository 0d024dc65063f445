#include "lazy/recording/specializer.h"

#include <algorithm>

#include "runtime/background.h"
#include "runtime/timings.h"

namespace tarry::lazy {
namespace {

/// Lengths drawn at random from a few dozen seldom get this far, and a loop's graphs soon do.
constexpr int64_t kStreakToSpecialize = 16;
/// The results that are kept for graphs which have not come back yet.
constexpr size_t kMaxJobs = 16;

}  // namespace

void Specializer::visit(runtime::ExecutableCache::Entry& entry, runtime::Device& device,
                        runtime::Counts& counts) {
  if (entry.settled || entry.streak < kStreakToSpecialize) return;
  const auto found = std::ranges::find(jobs_, entry.request, &Job::request);
  if (found == jobs_.end()) {
    entry.settled = !entry.executable->has_general_kernels();
    // One at a time, which bounds what the end of the process waits for.
    if (!entry.settled && (jobs_.empty() || jobs_.back()->done)) start(entry, device.target());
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

void Specializer::start(const runtime::ExecutableCache::Entry& entry,
                        const runtime::Target& target) {
  auto job = std::make_shared<Job>();
  job->request = entry.request;
  auto compile = [job, general = entry.executable->shared_message(), target, options = options_,
                  disk = disk_] {
    try {
      const double start = runtime::now();
      lowering::Compiler compiler(target, disk);
      compiler.learn(*general);
      job->result = compiler.specialize(job->request->graph, options, &job->counts);
      if (disk) {
        disk->store({.request = *job->request,
                     .executable = *job->result,
                     .compile_seconds = runtime::now() - start});
        disk->keep(*job->request);
      }
    } catch (const std::exception&) {
      job->result.reset();
    }
    job->done = true;
  };
  if (!runtime::Background::for_compiles().post(std::move(compile))) return;
  if (jobs_.size() == kMaxJobs) jobs_.erase(jobs_.begin());
  jobs_.push_back(std::move(job));
}

}  // namespace tarry::lazy
