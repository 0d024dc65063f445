#pragma once

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>

#include "runtime/completion.h"
#include "runtime/fault_log.h"

namespace tarry::runtime {

/// A thread that runs tasks in order while the caller goes on: a CPU stream's, or a group's.
class Executor {
 public:
  /// A task throws if what it wrote is unusable.
  using Task = std::function<void()>;

  explicit Executor(int stream = 0);
  /// Finishes what is queued.
  ~Executor();

  /// Blocks while too much is queued.
  std::shared_ptr<const Completion> submit(Task task);

  /// For a task that takes less than waking the thread does: if that is idle, the caller does it.
  std::shared_ptr<const Completion> submit_brief(Task task);

  /// The ticket of the last task submitted.
  uint64_t last_ticket() const;
  bool idle() const;
  bool has_finished(uint64_t ticket) const;
  void wait(uint64_t ticket);
  /// For a wait that the user asked for. See Interruptible.
  void wait_interruptibly(uint64_t ticket);
  /// Throws the first failure up to `ticket`, and forgets the others up to there.
  void report(uint64_t ticket);

 private:
  struct Queued {
    Task task;
    std::shared_ptr<Completion> completion;
  };

  void work();
  /// It unlocks meanwhile.
  void perform(Queued next, std::unique_lock<std::mutex>& lock);
  void wait(uint64_t ticket, std::unique_lock<std::mutex>& lock);

  int stream_;
  mutable std::mutex mutex_;
  std::condition_variable work_arrived_;
  std::condition_variable work_done_;
  std::deque<Queued> queue_;
  FaultLog faults_;
  uint64_t submitted_ = 0;
  uint64_t finished_ = 0;
  /// The earliest ticket that someone waits for. Waking them sooner would take a core from the
  /// thread pool.
  uint64_t awaited_ = UINT64_MAX;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace tarry::runtime
