#pragma once

#include <thread>

#include <torch/csrc/distributed/c10d/Work.hpp>

// Whatever uses a collective's result is recorded after it, so a wait has nothing to wait for. But
// the other ranks cannot get past a collective that this one has only recorded, so a wait cuts.

namespace tarry::python {

/// Cuts, if any collective has been recorded.
void queue_collectives(const char* call);

/// While it lives, this thread's waits do not cut. It is for the sharding that PyTorch does within
/// a step, whose collectives are then scheduled with the rest. A backward pass is like that too.
class WithinStep {
 public:
  WithinStep();
  ~WithinStep();
  WithinStep(const WithinStep&) = delete;
  WithinStep& operator=(const WithinStep&) = delete;
};

/// A thread that cuts if collectives are pending and nothing has been recorded for a while. No step
/// then leaves the other ranks waiting, whatever its program goes on to do.
std::jthread watch_for_idle_collectives();

/// The work of a collective that has been recorded. `arrive` runs at its first wait.
c10::intrusive_ptr<c10d::Work> recorded_work(std::vector<at::Tensor> results,
                                             std::function<void()> arrive = nullptr);

}  // namespace tarry::python
