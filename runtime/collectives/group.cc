#include "runtime/collectives/group.h"

#include <array>
#include <condition_variable>
#include <cstring>
#include <map>
#include <utility>
#include <vector>

#include "graph/fail.h"
#include "runtime/device_error.h"
#include "support/stoppable_sleep.h"

namespace tarry::runtime {
namespace {

using graph::Word;

/// A tag is its group's number, and then this many bits of its place in the order.
constexpr int kPlaceBits = 40;

Word place_of(Word tag) { return tag & ((Word{1} << kPlaceBits) - 1); }

struct OpenGroups {
  std::mutex mutex;
  std::map<Word, std::unique_ptr<Group>> by_number;
  Word added = 0;

  /// Never destroyed: at exit, a group's transport may be gone already.
  static OpenGroups& all() {
    static OpenGroups& groups = *new OpenGroups;
    return groups;
  }
};

}  // namespace

std::exception_ptr Group::Transfer::wait() {
  if (!completion_) group_.launch_held();
  group_.thread_.wait(completion_->ticket);
  return completion_->failure();
}

void* Group::Transfer::event() {
  if (!completion_) group_.launch_held();
  if (!event_) std::rethrow_exception(wait());
  return event_.get();
}

Group::Group(std::unique_ptr<Transport> transport)
    : transport_(std::move(transport)),
      listener_([this](const std::stop_token& stop) { listen(stop); }) {}

Group& Group::add(std::unique_ptr<Group> group) {
  OpenGroups& groups = OpenGroups::all();
  const std::scoped_lock lock(groups.mutex);
  group->number_ = ++groups.added;
  return *groups.by_number.emplace(groups.added, std::move(group)).first->second;
}

Group& Group::of(Word tag) {
  OpenGroups& groups = OpenGroups::all();
  const std::scoped_lock lock(groups.mutex);
  const auto found = groups.by_number.find(tag >> kPlaceBits);
  if (found == groups.by_number.end()) throw DeviceError("a collective's group has been closed");
  return *found->second;
}

void Group::remove(Group& group) {
  OpenGroups& groups = OpenGroups::all();
  std::unique_lock lock(groups.mutex);
  const auto last = groups.by_number.extract(group.number_);
  lock.unlock();
}

Word Group::next_tag(Splits splits) {
  const Word tag = bare_tag();
  const std::scoped_lock lock(mutex_);
  if (!splits.sent.empty()) splits_[issued_] = std::move(splits);
  return tag | issued_++;
}

Word Group::bare_tag() {
  const std::scoped_lock lock(mutex_);
  if (failure_) std::rethrow_exception(failure_);
  return number_ << kPlaceBits;
}

bool Group::has_failed() {
  const std::scoped_lock lock(mutex_);
  return failure_ != nullptr;
}

Group::Pending Group::start(Call call, Word tag, void* stream) {
  if (call.form.is_between_two()) {
    if (!held_) held_ = std::make_shared<Transfer>(*this);
    held_->calls_.push_back(std::move(call));
    held_->stream_ = stream;
    return held_;
  }
  launch_held();
  {
    const std::scoped_lock lock(mutex_);
    if (auto given = splits_.extract(place_of(tag))) call.splits = std::move(given.mapped());
  }
  const auto transfer = std::make_shared<Transfer>(*this);
  transfer->calls_ = {std::move(call)};
  transfer->stream_ = stream;
  launch(*transfer, tag);
  return transfer;
}

void Group::launch_held() {
  if (const Pending transfer = std::exchange(held_, nullptr)) launch(*transfer, std::nullopt);
}

void Group::launch(Transfer& transfer, std::optional<Word> tag) {
  const Call& first = transfer.calls_.front();
  // The ranks' counts differ where the pieces do.
  const std::string what = first.splits.sent.empty()
                               ? first.form.text(first.dtype, first.count)
                               : fmt::format("all_to_all of uneven pieces of {}", first.dtype);
  const auto agree = [this, what, tag] {
    if (tag) agreement_.reach({.text = what, .place = place_of(*tag)}, /*meets=*/false);
  };
  Launched launched;
  try {
    guarded(what, [&] { launched = launch(transfer.calls_, transfer.stream_, agree); });
  } catch (const Error&) {
    // The group has failed, so the task below reports that and does nothing.
    launched = {};
  }
  transfer.event_ = std::move(launched.event);
  transfer.completion_ =
      thread_.submit([this, what, finish = std::move(launched.finish)] { guarded(what, finish); });
}

Group::Launched Group::launch(const std::vector<Call>& calls, void*,
                              const std::function<void()>& agree) {
  return {.finish = [this, calls, agree] {
    agree();
    const graph::Collective& form = calls.front().form;
    if (!form.is_between_two() && form.op != graph::Op::AllToAll)
      return transport_->run(calls.front());
    Messages messages;
    for (const Call& call : calls) call.add_messages(messages, transport_->size);
    transport_->deliver(std::move(messages),
                        form.is_between_two() ? Transport::kBetweenTwo : Transport::kPieces);
  }};
}

void Group::meet(Word tag) {
  const auto met = thread_.submit([=, this] { meet_here("barrier", tag); });
  thread_.wait_interruptibly(met->ticket);
  if (const std::exception_ptr failure = met->failure()) std::rethrow_exception(failure);
}

void Group::meet_here(const std::string& what, Word tag) {
  guarded(what, [&] { agreement_.reach({.text = what, .place = place_of(tag)}, /*meets=*/true); });
}

void Group::listen(const std::stop_token& stop) try {
  constexpr std::chrono::milliseconds kPatience(500);
  while (!stop.stop_requested()) {
    const uint64_t ticket = thread_.last_ticket();
    if (!sleep_unless_stopped(kPatience, stop) || thread_.has_finished(ticket)) continue;
    if (const std::optional<History::Entry> own = agreement_.disputed())
      guarded(own->text, [&] { agreement_.compare(*own); });
  }
} catch (const std::exception&) {
  // The group has failed, or a rank has gone. The collective that is stuck reports either.
  return;
}

void Group::guarded(const std::string& what, const std::function<void()>& action) {
  std::unique_lock lock(mutex_);
  if (failure_) std::rethrow_exception(failure_);
  lock.unlock();
  try {
    action();
  } catch (const std::exception& error) {
    lock.lock();
    if (!failure_) {
      failure_ = std::make_exception_ptr(DeviceError(
          fmt::format("{} failed on rank {}: {}", what, transport_->rank, error.what())));
      transport_->is_abandoned = true;
    }
    std::rethrow_exception(failure_);
  }
}

}  // namespace tarry::runtime
