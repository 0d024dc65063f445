#pragma once

#include "runtime/cpu/thread_pool.h"

namespace tarry::runtime::cpu {

/// The threads that oneDNN runs on. They spin for milliseconds after each of its calls, so a
/// program that makes any runs its other steps on them too.
class OpenMpPool final : public ThreadPool {
 public:
  explicit OpenMpPool(int size) : size_(size) {}

 private:
  void share_out(int64_t pieces, Body body) override;

  int size_;
};

/// While it lives, libraries called on this thread use `threads` threads.
class LibraryThreads {
 public:
  explicit LibraryThreads(int threads);
  ~LibraryThreads();
  LibraryThreads(const LibraryThreads&) = delete;
  LibraryThreads& operator=(const LibraryThreads&) = delete;

 private:
  int previous_;
};

}  // namespace tarry::runtime::cpu
