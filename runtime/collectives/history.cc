#include "runtime/collectives/history.h"

#include <algorithm>
#include <cstddef>
#include <tuple>

namespace tarry::runtime {

const History::Entry* History::find(int64_t number) const {
  return number >= forgotten_ && number < count() ? &entries_[number - forgotten_] : nullptr;
}

void History::add(Entry entry) {
  constexpr int64_t kLeastKept = 8192;
  const bool was_expected = expected() != nullptr && expected()->text == entry.text;
  hashes_.push_back(std::hash<std::string>()(entry.text));
  entries_.push_back(std::move(entry));
  if (!was_expected) period_ = longest_period();
  if (std::ssize(entries_) < 2 * kLeastKept) return;
  entries_.erase(entries_.begin(), entries_.begin() + kLeastKept);
  hashes_.erase(hashes_.begin(), hashes_.begin() + kLeastKept);
  forgotten_ += kLeastKept;
}

// Equal layers repeat within a step, so the period that counts is the one that has held longest.
// This is the Z algorithm, from the end backward.
size_t History::longest_period() const {
  const auto back = hashes_.rbegin();
  std::vector<size_t> matches(hashes_.size());
  size_t best = 0;
  for (size_t distance = 1, left = 0, right = 0; distance < matches.size(); ++distance) {
    size_t& length = matches[distance];
    if (distance < right) length = std::min(right - distance, matches[distance - left]);
    while (distance + length < matches.size() &&
           back[static_cast<std::ptrdiff_t>(length)] ==
               back[static_cast<std::ptrdiff_t>(distance + length)])
      ++length;
    if (distance + length > right) std::tie(left, right) = std::pair(distance, distance + length);
    if (length >= distance && length > matches[best]) best = distance;
  }
  return best;
}

}  // namespace tarry::runtime
