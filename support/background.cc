#include "support/background.h"

#include <system_error>
#include <thread>
#include <utility>

#include <pthread.h>
#include <sched.h>

#include "support/process.h"
#include "support/warning.h"

namespace tarry {
namespace {

constexpr size_t kMaxJobs = 256;
constexpr std::chrono::milliseconds kLongestHold{30};

struct Holds {
  std::mutex mutex;
  std::condition_variable ended;
  int count = 0;
};

Holds& holds() {
  static Holds& all = *new Holds;
  return all;
}

struct Hold {
  Hold() {
    const std::scoped_lock lock(holds().mutex);
    ++holds().count;
  }
  ~Hold() {
    const std::scoped_lock lock(holds().mutex);
    if (--holds().count == 0) holds().ended.notify_all();
  }
};

void wait_for_holds(std::chrono::steady_clock::time_point limit) {
  std::unique_lock lock(holds().mutex);
  holds().ended.wait_until(lock, limit, [] { return holds().count == 0; });
}

/// A thread's own objects are destroyed ahead of every static one, which a job may need.
struct FinishAtExit {
  ~FinishAtExit() { Background::finish_both(); }
};

}  // namespace

Background& Background::for_disk() {
  static Background& thread = *new Background;
  return thread;
}

Background& Background::for_compiles() {
  static Background& thread = *new Background;
  return thread;
}

void Background::finish_both() {
  for_compiles().finish();
  for_disk().finish();
}

std::shared_ptr<void> Background::hold_back() { return std::make_shared<Hold>(); }

bool Background::post(std::function<void()> job) try {
  thread_local const FinishAtExit finisher;
  watch_for_forks();
  if (is_forked()) return false;
  const std::scoped_lock lock(mutex_);
  if (jobs_.size() >= kMaxJobs) return false;
  if (!started_) std::thread([this] { work(); }).detach();
  started_ = true;
  jobs_.push_back({std::move(job), std::chrono::steady_clock::now() + kLongestHold});
  changed_.notify_all();
  return true;
} catch (const std::system_error&) {
  return false;
}

void Background::finish() {
  if (is_forked()) return;
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [this] { return jobs_.empty(); });
}

void Background::work() {
  // It then takes its turn on a busy core, and does not break in whenever it is woken.
  const sched_param none{};
  pthread_setschedparam(pthread_self(), SCHED_BATCH, &none);
  for (std::unique_lock lock(mutex_);;) {
    changed_.wait(lock, [this] { return !jobs_.empty(); });
    Job& job = jobs_.front();
    lock.unlock();
    wait_for_holds(job.latest_start);
    try {
      std::exchange(job.action, {})();
    } catch (const std::exception& error) {
      warn("work in the background failed: {}", error.what());
    }
    lock.lock();
    jobs_.pop_front();
    changed_.notify_all();
  }
}

}  // namespace tarry
