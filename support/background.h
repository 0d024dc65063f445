#pragma once

#include <chrono>
#include <condition_variable>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>

namespace tarry {

/// A thread for work that no step waits for. It does its jobs in order. A thread that has posted
/// one finishes them as it ends, and so does the process.
class Background {
 public:
  /// The process has two, so that a write never queues behind a compile.
  static Background& for_disk();
  static Background& for_compiles();

  /// Finishes the compiles, and then the writes, to which a compile may add.
  static void finish_both();

  /// While any result of this is held, a new job waits some milliseconds for it to be let go. A
  /// step on the CPU needs every core, and the recording after it only one.
  static std::shared_ptr<void> hold_back();

  /// False if so much is queued that the job is dropped. One that throws is given up.
  bool post(std::function<void()> job);
  void finish();

 private:
  struct Job {
    std::function<void()> action;
    std::chrono::steady_clock::time_point latest_start;
  };

  Background() = default;
  void work();

  std::mutex mutex_;
  std::condition_variable changed_;
  /// The first is being done.
  std::deque<Job> jobs_;
  bool started_ = false;
};

}  // namespace tarry
