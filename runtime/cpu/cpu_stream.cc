#include "runtime/cpu/cpu_stream.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "runtime/cpu/program.h"
#include "support/background.h"
#include "support/process.h"
#include "tarry/error.h"

namespace tarry::runtime::cpu {
namespace {

/// A larger upload waits for the stream rather than be held twice.
constexpr size_t kMaxStagedBytes = size_t{16} << 20;

/// Queued work must end before the libraries that it calls are torn down. A thread's own objects
/// are destroyed ahead of every static one, which a handler given to atexit is not.
struct DrainAtExit {
  std::map<const Executor*, std::weak_ptr<Executor>> executors;

  ~DrainAtExit() {
    if (is_forked()) return;
    for (const auto& [address, executor] : executors) {
      if (const auto alive = executor.lock()) alive->wait(alive->last_ticket());
    }
  }
};

}  // namespace

BufferRef CpuStream::upload(std::span<const std::byte> data) {
  BufferRef buffer = new_buffer(std::ssize(data));
  // Queued work may still use the block, so only an idle stream lets the host write to it.
  if (data.size() > kMaxStagedBytes) executor_->wait(executor_->last_ticket());
  if (data.size() > kMaxStagedBytes || executor_->idle()) {
    std::ranges::copy(data, buffer->data());
    return buffer;
  }
  buffer->writer = executor_->submit([staged = std::vector(data.begin(), data.end()),
                                      to = buffer->data()] { std::ranges::copy(staged, to); });
  return buffer;
}

void CpuStream::download(const Buffer& buffer, int64_t offset, std::span<std::byte> to) {
  if (buffer.writer) {
    executor_->wait_interruptibly(buffer.writer->ticket);
    executor_->report(buffer.writer->ticket);
    if (const auto failure = buffer.writer->failure()) std::rethrow_exception(failure);
  }
  std::copy_n(buffer.data() + offset, to.size(), to.begin());
}

bool CpuStream::is_ready(const Buffer& buffer) {
  return !buffer.writer || executor_->has_finished(buffer.writer->ticket);
}

void CpuStream::synchronize() {
  const uint64_t ticket = executor_->last_ticket();
  executor_->wait_interruptibly(ticket);
  executor_->report(ticket);
}

void CpuStream::wait_for(Stream& other, uint64_t ticket) {
  Executor& theirs = static_cast<CpuStream&>(other).executor();
  if (theirs.has_finished(ticket)) return;
  executor_->submit([&theirs, ticket] { theirs.wait(ticket); });
}

std::shared_ptr<const Completion> CpuStream::enqueue(Run run) {
  thread_local DrainAtExit drain;
  drain.executors[executor_.get()] = executor_;

  // Another stream may hold the cores for long, and then the caller must not be the one to wait.
  const bool is_brief = static_cast<const Program&>(*run.executable).is_brief() &&
                        std::unique_lock(cores_, std::try_to_lock).owns_lock();
  Executor::Task task = [this, run = std::move(run),
                         hold = is_brief ? nullptr : Background::hold_back()] {
    for (const auto& need : run.needs) {
      if (const auto failure = need->failure()) std::rethrow_exception(failure);
    }

    const auto& program = static_cast<const Program&>(*run.executable);
    const std::scoped_lock turn(cores_);
    const double start = now();
    if (run.profiling.log) {
      run.profiling.add(run.executable->shared_message(), program.run_timed(run.frame));
    } else {
      program.run(run.frame);
    }
    add_run_time(now() - start);
  };
  return is_brief ? executor_->submit_brief(std::move(task)) : executor_->submit(std::move(task));
}

}  // namespace tarry::runtime::cpu
