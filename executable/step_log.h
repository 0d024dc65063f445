#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "executable/entry.pb.h"
#include "support/clock.h"

namespace tarry {

/// How long one step of a run took, or several steps that ran as one.
struct StepTime {
  int first_step = 0;
  int step_count = 1;
  double start = 0;
  double seconds = 0;
};

/// Where the streams leave the step times of the runs that are being profiled.
class StepLog {
 public:
  struct Run {
    std::shared_ptr<const proto::Executable> executable;
    std::string device;
    std::vector<StepTime> steps;
    std::shared_ptr<const proto::Origin> origin;
    bool is_modelled = false;
  };

  /// A run that comes after this many steps is counted, and not kept.
  static constexpr size_t kMaxSteps = size_t{1} << 20;

  void add(Run run) {
    const std::scoped_lock lock(mutex_);
    if (steps_ >= kMaxSteps) {
      ++dropped_runs_;
      return;
    }
    steps_ += run.steps.size();
    runs_.push_back(std::move(run));
  }

  std::vector<Run> runs() const {
    const std::scoped_lock lock(mutex_);
    return runs_;
  }
  int64_t dropped_runs() const {
    const std::scoped_lock lock(mutex_);
    return dropped_runs_;
  }

 private:
  mutable std::mutex mutex_;
  std::vector<Run> runs_;
  size_t steps_ = 0;
  int64_t dropped_runs_ = 0;
};

/// Asks for a run's steps to be timed one by one.
struct Profiling {
  /// Null for a run that is not profiled.
  std::shared_ptr<StepLog> log;
  std::string device;
  std::shared_ptr<const proto::Origin> origin;
  bool is_modelled = false;

  void add(std::shared_ptr<const proto::Executable> executable, std::vector<StepTime> steps) const {
    if (!log) return;
    log->add({.executable = std::move(executable),
              .device = device,
              .steps = std::move(steps),
              .origin = origin,
              .is_modelled = is_modelled});
  }
};

}  // namespace tarry
