#pragma once

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <thread>
#include <vector>

#include "runtime/cpu/thread_pool.h"

namespace tarry::runtime::cpu {

/// Threads of our own, which expect to share the cores: with the one that records the next step,
/// above all.
///
/// Work is dealt out in chunks, to each worker the same ones every time, so that it finds their
/// data in its cache. Whoever runs out takes another's. There is no barrier, and so a worker that
/// has lost its core holds up nothing but a chunk that it has begun.
class StealingPool final : public ThreadPool {
 public:
  explicit StealingPool(int size) : hands_(size) {}
  ~StealingPool() override;

 private:
  static constexpr size_t kCacheLine = 64;

  /// How many of a worker's chunks nobody has taken.
  struct alignas(kCacheLine) Hand {
    std::atomic<int64_t> left = 0;
  };

  /// Threads that sleep until a condition on atomics holds.
  class alignas(kCacheLine) Sleepers {
   public:
    void sleep_until(llvm::function_ref<bool()> condition);
    /// Called by a thread that has just made the condition hold.
    void wake();

   private:
    std::atomic<int> count_ = 0;
    std::mutex mutex_;
    std::condition_variable woken_;
  };

  void share_out(int64_t pieces, Body body) override;
  void help(int worker);
  /// Does chunks until none is left to take.
  void work(int worker);

  std::vector<Hand> hands_;
  std::vector<std::jthread> helpers_;
  std::atomic<bool> stopping_ = false;
  Sleepers idle_;
  Sleepers waiting_;

  alignas(kCacheLine) std::atomic<int64_t> unfinished_ = 0;
  // Only one who holds a chunk may read these.
  Body body_;
  int64_t pieces_ = 0;
  int64_t chunks_ = 0;
};

}  // namespace tarry::runtime::cpu
