#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <thread>
#include <vector>

#include <llvm/ADT/STLFunctionalExtras.h>

namespace tarry::runtime::cpu {

/// How many of `available` threads are worth waking for `cost` scalar operations: all, or one.
inline int threads_for(int64_t cost, int available) {
  // A few microseconds of vector work, which is what sharing it out costs.
  constexpr int64_t kLeastCost = int64_t{1} << 18;
  return cost >= kLeastCost ? available : 1;
}

/// The threads that share a step's work. The caller is worker zero. They expect to share the cores:
/// with the thread that records the next step, above all.
///
/// Work is dealt out in chunks, to each worker the same ones every time, so that it finds their
/// data in its cache. Whoever runs out takes another's. There is no barrier, and so a worker that
/// has lost its core holds up nothing but a chunk that it has begun.
class ThreadPool {
 public:
  /// Does the pieces `[begin, end)`. It must not throw, and its results must not depend on which
  /// worker it is, nor on where the range is cut.
  using Body = llvm::function_ref<void(int64_t begin, int64_t end, int worker)>;

  explicit ThreadPool(int size) : hands_(size) {}
  ~ThreadPool();

  /// Returns when all of `[0, pieces)` is done. `threads` is from threads_for(). With one, a body
  /// may call it too.
  void share(int64_t pieces, int threads, Body body) {
    threads == 1 || pieces == 1 ? body(0, pieces, 0) : share_out(pieces, body);
  }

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

  void share_out(int64_t pieces, Body body);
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
