#include "runtime/cuda/timeline.h"

#include <algorithm>
#include <iterator>
#include <utility>

namespace tarry::runtime::cuda {
namespace {

constexpr size_t kRingBytes = size_t{16} << 20;
constexpr size_t kMaxRunAhead = 64;

StagingRing first_ring(const Context& context) {
  const Context::Current current(context);
  return {context, kRingBytes};
}

}  // namespace

Timeline::Timeline(const Context& context, CUstream stream, int number)
    : context_(context), stream_(stream), number_(number), ring_(first_ring(context)) {}

Staged Timeline::begin(size_t bytes) {
  while (!queue_.empty() &&
         retire_oldest(queue_.size() >= kMaxRunAhead || !ring_.has_room(bytes))) {
  }
  if (!ring_.has_room(bytes)) drain();
  if (!ring_.has_room(bytes)) ring_ = StagingRing(context_, 4 * bytes);
  keep_spare_events(1);
  return ring_.take(bytes);
}

void Timeline::keep_spare_events(size_t count) {
  while (spare_events_.size() < count) {
    CUevent event = nullptr;
    driver().cuEventCreate(&event, CU_EVENT_DEFAULT);
    spare_events_.push_back(context_.own(event, driver().cuEventDestroy));
  }
}

void Timeline::mark(Work& work) {
  // The other one is for end(), which must not fail for want of it.
  keep_spare_events(2);
  driver().cuEventRecord(spare_events_.back().get(), stream_);
  work.marks.push_back(std::move(spare_events_.back()));
  spare_events_.pop_back();
}

void Timeline::report_times(const Work& work, CUevent end) {
  std::vector<double> seconds;
  for (size_t i = 0; i < work.marks.size(); ++i) {
    float milliseconds = 0;
    driver().cuEventElapsedTime(&milliseconds, work.marks[i].get(),
                                i + 1 < work.marks.size() ? work.marks[i + 1].get() : end);
    seconds.push_back(milliseconds / 1e3);
  }
  work.on_timed(seconds);
}

// A piece that was begun and never ended may have left a copy on the stream, with no event.
void Timeline::drain() {
  driver().cuStreamSynchronize(stream_);
  ring_.release_until(ring_.head());
}

std::shared_ptr<const Completion> Timeline::end(Work work) {
  Queued& queued =
      queue_.emplace_back(Queued{.work = std::move(work),
                                 .completion = std::make_shared<Completion>(number_, tickets_ + 1),
                                 .event = std::move(spare_events_.back()),
                                 .ring_head = ring_.head()});
  spare_events_.pop_back();
  ++tickets_;
  try {
    driver().cuEventRecord(queued.event.get(), stream_);
  } catch (const Error&) {
    give_up_on(queued.work);
  }
  queued.completion->fail(queued.work.failure);
  return queued.completion;
}

void Timeline::give_up_on(Work& work) {
  if (!work.failure) work.failure = std::current_exception();
  // If this fails too, the context is lost and nothing is running.
  std::ignore = driver().cuStreamSynchronize.attempt(stream_);
}

CUevent Timeline::event_after(uint64_t ticket) const {
  const auto found = std::ranges::find(
      queue_, ticket, [](const Queued& queued) { return queued.completion->ticket; });
  return found == queue_.end() ? nullptr : found->event.get();
}

bool Timeline::has_finished(uint64_t ticket) {
  while (!queue_.empty() && queue_.front().completion->ticket <= ticket) {
    if (!retire_oldest(false)) return false;
  }
  return true;
}

void Timeline::wait(uint64_t ticket) {
  while (!queue_.empty() && queue_.front().completion->ticket <= ticket) retire_oldest(true);
}

bool Timeline::retire_oldest(bool wait) {
  auto& [work, completion, event, ring_head] = queue_.front();
  try {
    if (wait) {
      driver().cuEventSynchronize(event.get());
    } else if (!driver().cuEventQuery.unless(CUDA_ERROR_NOT_READY, event.get())) {
      return false;
    }
  } catch (const Error&) {
    give_up_on(work);
  }

  for (const auto& need : work.needs) {
    if (!work.failure) work.failure = need->failure();
  }
  if (const auto failure = wait_for_all(work.collectives); !work.failure) work.failure = failure;
  completion->fail(work.failure);
  if (work.failure) faults_.add(completion->ticket, work.failure);
  if (work.on_timed && !work.failure) clean_up([&] { report_times(work, event.get()); });
  ring_.release_until(ring_head);
  std::ranges::move(work.marks, std::back_inserter(spare_events_));
  spare_events_.push_back(std::move(event));
  retired_ = completion->ticket;
  queue_.pop_front();
  return true;
}

}  // namespace tarry::runtime::cuda
