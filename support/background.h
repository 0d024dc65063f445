#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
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

  /// False if so much is queued that the job is dropped. One that throws is given up.
  bool post(std::function<void()> job);
  void finish();

 private:
  Background() = default;
  void work();

  std::mutex mutex_;
  std::condition_variable changed_;
  /// The first is being done.
  std::deque<std::function<void()>> jobs_;
  bool started_ = false;
};

}  // namespace tarry
