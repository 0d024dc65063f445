#include "runtime/cpu/thread_pool.h"

#include <algorithm>
#include <chrono>

namespace tarry::runtime::cpu {
namespace {

using Clock = std::chrono::steady_clock;
using std::chrono::microseconds;

constexpr int64_t kChunksEach = 8;
/// A helper with no work offers its core to others after the first, and sleeps after the second.
constexpr microseconds kUntilYield{20};
constexpr microseconds kUntilSleep{300};
/// A chunk that takes longer than this may have lost its core. An idle one lets the system move it.
constexpr microseconds kUntilSuspicion{150};

/// Where one of `parts` nearly equal parts of `count` starts.
int64_t start_of(int64_t part, int64_t parts, int64_t count) {
  return count / parts * part + std::min(part, count % parts);
}

void pause() {
#ifdef __x86_64__
  __builtin_ia32_pause();
#endif
}

/// Whether `condition` came to hold in that time.
template <typename Condition>
bool poll(Condition condition, microseconds limit, void (*between)()) {
  if (condition()) return true;
  for (const auto end = Clock::now() + limit; Clock::now() < end; between()) {
    if (condition()) return true;
  }
  return false;
}

bool take_one(std::atomic<int64_t>& left, int64_t& before) {
  before = left.load(std::memory_order_relaxed);
  while (before > 0 && !left.compare_exchange_weak(before, before - 1)) {
  }
  return before > 0;
}

}  // namespace

void ThreadPool::Sleepers::sleep_until(llvm::function_ref<bool()> condition) {
  std::unique_lock lock(mutex_);
  ++count_;
  woken_.wait(lock, condition);
  --count_;
}

void ThreadPool::Sleepers::wake() {
  if (count_ == 0) return;
  // A sleeper holds this from its last look at the condition until it can be woken.
  mutex_.lock();
  mutex_.unlock();
  woken_.notify_all();
}

ThreadPool::~ThreadPool() {
  stopping_ = true;
  idle_.wake();
  helpers_.clear();
}

void ThreadPool::share_out(int64_t pieces, Body body) {
  const int64_t size = std::ssize(hands_);
  while (std::ssize(helpers_) + 1 < size)
    helpers_.emplace_back(&ThreadPool::help, this, static_cast<int>(helpers_.size() + 1));

  const int64_t chunks = std::min(pieces, size * kChunksEach);
  body_ = body;
  pieces_ = pieces;
  chunks_ = chunks;
  unfinished_ = chunks;
  for (int64_t worker = size; worker-- > 0;)
    hands_[worker].left = start_of(worker + 1, size, chunks) - start_of(worker, size, chunks);
  idle_.wake();

  work(0);
  const auto is_done = [this] { return unfinished_ == 0; };
  if (!poll(is_done, kUntilSuspicion, pause)) waiting_.sleep_until(is_done);
}

void ThreadPool::help(int worker) {
  const auto is_wanted = [&] { return hands_[worker].left > 0 || stopping_; };
  while (!stopping_) {
    if (!poll(is_wanted, kUntilYield, pause) &&
        !poll(is_wanted, kUntilSleep, std::this_thread::yield)) {
      idle_.sleep_until(is_wanted);
    }
    work(worker);
  }
}

void ThreadPool::work(int worker) {
  const int64_t size = std::ssize(hands_);
  int64_t done = 0;
  for (int64_t turn = 0; turn < size; ++turn) {
    const int64_t owner = (worker + turn) % size;
    for (int64_t left = 0; take_one(hands_[owner].left, left); ++done) {
      const int64_t chunk = start_of(owner + 1, size, chunks_) - left;
      body_(start_of(chunk, chunks_, pieces_), start_of(chunk + 1, chunks_, pieces_), worker);
    }
  }
  if (done > 0 && unfinished_.fetch_sub(done) == done) waiting_.wake();
}

}  // namespace tarry::runtime::cpu
