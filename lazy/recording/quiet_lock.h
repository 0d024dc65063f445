#pragma once

#include <atomic>
#include <mutex>
#include <thread>

namespace tarry::lazy {

/// A mutex for a lock that is taken twice for every op and almost never wanted by two threads.
/// Releasing it is a plain store, which wakes nobody. An op is over within a few of a waiter's
/// yields, and a holder that may take longer says so, which puts the waiters to sleep.
class QuietLock {
 public:
  void lock() {
    if (held_.exchange(true, std::memory_order_acquire)) wait();
  }
  void unlock() { held_.store(false, std::memory_order_release); }

  /// For the holder: waiters sleep for as long as the result lives.
  [[nodiscard]] std::scoped_lock<std::mutex> hold_long() { return std::scoped_lock(long_hold_); }

 private:
  [[gnu::cold, gnu::noinline]] void wait() {
    do {
      long_hold_.lock();
      long_hold_.unlock();
      std::this_thread::yield();
    } while (held_.exchange(true, std::memory_order_acquire));
  }

  std::atomic<bool> held_ = false;
  std::mutex long_hold_;
};

}  // namespace tarry::lazy
