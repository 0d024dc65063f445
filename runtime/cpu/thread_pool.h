#pragma once

#include <algorithm>
#include <cstdint>

#include <llvm/ADT/STLFunctionalExtras.h>

namespace tarry::runtime::cpu {

/// How many of `available` threads are worth waking for `cost` scalar operations: all, or one.
inline int threads_for(int64_t cost, int available) {
  // A few microseconds of vector work, which is what sharing it out costs.
  constexpr int64_t kLeastCost = int64_t{1} << 18;
  return cost >= kLeastCost ? available : 1;
}

/// The threads that share a step's work. The caller is worker zero.
class ThreadPool {
 public:
  /// Does the pieces `[begin, end)`. It must not throw, and its results must not depend on which
  /// worker it is, nor on where the range is cut.
  using Body = llvm::function_ref<void(int64_t begin, int64_t end, int worker)>;

  virtual ~ThreadPool() = default;

  /// Returns when all of `[0, pieces)` is done. `threads` is from threads_for().
  void share(int64_t pieces, int threads, Body body) {
    threads == 1 || pieces == 1 ? body(0, pieces, 0) : share_out(pieces, body);
  }

 protected:
  /// Where one of `parts` nearly equal parts of `count` starts.
  static int64_t start_of(int64_t part, int64_t parts, int64_t count) {
    return count / parts * part + std::min(part, count % parts);
  }

 private:
  virtual void share_out(int64_t pieces, Body body) = 0;
};

}  // namespace tarry::runtime::cpu
