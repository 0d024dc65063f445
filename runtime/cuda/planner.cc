// cuDNN is asked for plans at load, and not while compiling, which therefore needs no library. It
// seldom declines, and the graph that is then lowered again reuses its kernels.

#include "runtime/cuda/planner.h"

#include <algorithm>
#include <atomic>
#include <exception>
#include <thread>
#include <vector>

#include <llvm/ADT/SetVector.h>
#include <llvm/Support/Threading.h>

namespace tarry::runtime::cuda {
namespace {

/// Each needs a handle of its own, and with it some of the GPU's memory.
constexpr size_t kMaxThreads = 8;

}  // namespace

void plan_all(std::span<Thunk* const> thunks, const Context& context) {
  llvm::SetVector<Thunk*> pending;
  for (Thunk* thunk : thunks) {
    if (!thunk->is_planned()) pending.insert(thunk);
  }
  std::vector<std::exception_ptr> failures(pending.size());
  std::atomic<size_t> next = 0;
  std::atomic<size_t> declined = SIZE_MAX;
  const auto work = [&] {
    for (size_t i = next++; i < pending.size(); i = next++) {
      try {
        const Context::Current current(context);
        pending[i]->plan();
      } catch (const Declined&) {
        failures[i] = std::current_exception();
        declined = i;
      } catch (const std::exception&) {
        failures[i] = std::current_exception();
      }
    }
  };
  {
    const size_t cores = llvm::hardware_concurrency().compute_thread_count();
    std::vector<std::jthread> helpers;
    while (helpers.size() + 1 < std::min({pending.size(), cores, kMaxThreads}))
      helpers.emplace_back(work);
    work();
  }
  // Another compile may avoid the other failures too.
  if (declined < failures.size()) std::rethrow_exception(failures[declined]);
  for (const std::exception_ptr& failure : failures) {
    if (failure) std::rethrow_exception(failure);
  }
}

}  // namespace tarry::runtime::cuda
