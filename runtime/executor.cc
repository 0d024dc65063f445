#include "runtime/executor.h"

#include <algorithm>
#include <utility>

#include "support/process.h"

namespace tarry::runtime {
namespace {

/// A caller this far ahead sleeps until half of it has run, so that it wakes seldom.
constexpr uint64_t kMaxRunAhead = 16;

}  // namespace

Executor::Executor(int stream) : stream_(stream), thread_([this] { work(); }) {}

Executor::~Executor() {
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
  }
  work_arrived_.notify_one();
  thread_.join();
}

std::shared_ptr<const Completion> Executor::submit(Task task) {
  std::unique_lock lock(mutex_);
  if (submitted_ - finished_ >= kMaxRunAhead) wait(submitted_ - kMaxRunAhead / 2, lock);
  auto completion = std::make_shared<Completion>(stream_, submitted_ + 1);
  queue_.push_back({.task = std::move(task), .completion = completion});
  ++submitted_;
  lock.unlock();
  work_arrived_.notify_one();
  return completion;
}

std::shared_ptr<const Completion> Executor::submit_brief(Task task) {
  std::unique_lock lock(mutex_);
  if (finished_ != submitted_) {
    lock.unlock();
    return submit(std::move(task));
  }
  // One thread submits at a time, so nothing can be queued behind it meanwhile.
  auto completion = std::make_shared<Completion>(stream_, submitted_ + 1);
  ++submitted_;
  perform({.task = std::move(task), .completion = completion}, lock);
  return completion;
}

uint64_t Executor::last_ticket() const {
  const std::scoped_lock lock(mutex_);
  return submitted_;
}

bool Executor::idle() const {
  const std::scoped_lock lock(mutex_);
  return finished_ == submitted_;
}

bool Executor::has_finished(uint64_t ticket) const {
  const std::scoped_lock lock(mutex_);
  return finished_ >= ticket;
}

void Executor::wait(uint64_t ticket) {
  std::unique_lock lock(mutex_);
  wait(ticket, lock);
}

void Executor::wait(uint64_t ticket, std::unique_lock<std::mutex>& lock) {
  while (finished_ < ticket) {
    awaited_ = std::min(awaited_, ticket);
    work_done_.wait(lock);
  }
}

void Executor::wait_interruptibly(uint64_t ticket) {
  for (std::unique_lock lock(mutex_); finished_ < ticket;) {
    awaited_ = std::min(awaited_, ticket);
    if (work_done_.wait_for(lock, std::chrono::milliseconds(100)) != std::cv_status::timeout)
      continue;
    lock.unlock();
    Interruptible::check();
    lock.lock();
  }
}

void Executor::report(uint64_t ticket) {
  const std::scoped_lock lock(mutex_);
  faults_.report(ticket);
}

void Executor::work() {
  std::unique_lock lock(mutex_);
  while (true) {
    work_arrived_.wait(lock, [this] { return stopping_ || !queue_.empty(); });
    if (queue_.empty()) return;
    Queued next = std::move(queue_.front());
    queue_.pop_front();
    perform(std::move(next), lock);
  }
}

void Executor::perform(Queued next, std::unique_lock<std::mutex>& lock) {
  lock.unlock();

  std::exception_ptr fault;
  try {
    next.task();
  } catch (...) {
    fault = std::current_exception();
    next.completion->fail(fault);
  }
  next = {};

  lock.lock();
  ++finished_;
  if (fault) faults_.add(finished_, fault);
  if (finished_ >= awaited_) {
    awaited_ = UINT64_MAX;
    work_done_.notify_all();
  }
}

}  // namespace tarry::runtime
