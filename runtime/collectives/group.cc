#include "runtime/collectives/group.h"

#include <array>
#include <cstring>
#include <map>
#include <utility>
#include <vector>

#include "graph/fail.h"
#include "runtime/device_error.h"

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

std::exception_ptr Group::Pending::wait() const {
  thread->wait(completion->ticket);
  return completion->failure();
}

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

Word Group::next_tag() {
  const std::scoped_lock lock(mutex_);
  if (failure_) std::rethrow_exception(failure_);
  return number_ << kPlaceBits | issued_++;
}

bool Group::has_failed() {
  const std::scoped_lock lock(mutex_);
  return failure_ != nullptr;
}

Group::Pending Group::start(const Call& call, Word tag, void*) {
  const std::string what = call.form.text(call.dtype, call.count);
  return post(what, [=, this] {
    agree(what, tag);
    transport_->run(call);
  });
}

void Group::meet(Word tag) {
  const Pending pending = post("barrier", [=, this] { agree("barrier", tag); });
  thread_.wait_interruptibly(pending.completion->ticket);
  if (const std::exception_ptr failure = pending.wait()) std::rethrow_exception(failure);
}

void Group::agree(const std::string& what, Word tag) {
  struct Intent {
    Word place;
    std::array<char, 80> text;
  };
  const std::scoped_lock lock(turn_);
  Intent own{.place = place_of(tag)};
  what.copy(own.text.data(), own.text.size());
  std::vector<Intent> all(transport_->size, own);
  const std::span bytes = std::as_writable_bytes(std::span(all));
  transport_->run(
      {.form = {.op = graph::Op::AllGather}, .count = std::ssize(bytes), .data = bytes.data()});
  for (size_t rank = 0; const auto& [place, text] : all) {
    if (place != own.place) {
      fail(
          "it is number {} here, and rank {} is at number {}: a step with collectives has failed "
          "on one of them",
          own.place, rank, place);
    }
    if (text != own.text)
      fail("rank {} issued {} instead", rank,
           std::string_view(text.data(), strnlen(text.data(), text.size())));
    ++rank;
  }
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
    }
    std::rethrow_exception(failure_);
  }
}

Group::Pending Group::post(std::string what, std::function<void()> action) {
  return {.thread = &thread_,
          .completion = thread_.submit([this, what = std::move(what), action = std::move(action)] {
            guarded(what, action);
          })};
}

}  // namespace tarry::runtime
