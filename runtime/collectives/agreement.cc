#include "runtime/collectives/agreement.h"

#include <array>
#include <cstring>

#include "graph/fail.h"

namespace tarry::runtime {

void Agreement::reach(const History::Entry& own, bool meets) {
  const std::scoped_lock lock(turn_);
  const History::Entry* expected = history_.expected();
  const bool is_next = std::exchange(next_place_, own.place + 1) == own.place;
  const bool is_expected = is_next && expected != nullptr && expected->text == own.text;
  if (expected != nullptr && !is_expected) transport_.raise_alarm(history_.count());
  if (meets || !is_expected) {
    last_compared_ = history_.count();
    compare(own);
  }
  history_.add(own);
}

std::optional<History::Entry> Agreement::disputed() {
  const std::unique_lock lock(turn_, std::try_to_lock);
  if (!lock) return std::nullopt;
  const int64_t number = transport_.last_alarm();
  const History::Entry* own = number > last_compared_ ? history_.find(number) : nullptr;
  if (own == nullptr) return std::nullopt;
  last_compared_ = number;
  return *own;
}

void Agreement::compare(const History::Entry& own) {
  struct Description {
    int64_t place;
    std::array<char, 80> text;
  };
  Description mine{.place = own.place};
  own.text.copy(mine.text.data(), mine.text.size());
  std::vector<Description> all(transport_.size, mine);
  Messages messages;
  for (int peer = 0; peer < transport_.size; ++peer) {
    messages.sent.push_back({peer, std::as_writable_bytes(std::span(&mine, 1))});
    messages.received.push_back({peer, std::as_writable_bytes(std::span(&all[peer], 1))});
  }
  transport_.deliver(std::move(messages), Transport::kDescriptions);
  for (size_t rank = 0; const auto& [place, text] : all) {
    if (place != own.place) {
      fail(
          "it is number {} here, and rank {} is at number {}: a step with collectives has failed "
          "on one of them",
          own.place, rank, place);
    }
    if (text != mine.text)
      fail("rank {} issued {} instead", rank,
           std::string_view(text.data(), strnlen(text.data(), text.size())));
    ++rank;
  }
}

}  // namespace tarry::runtime
