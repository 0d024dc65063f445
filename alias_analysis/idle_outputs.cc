// Each output has a buffer of its own. Activations could lie across neighbouring gradients if those
// were one block, but a program that kept one gradient would then keep them all.

#include "alias_analysis/idle_outputs.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <tuple>
#include <utility>

namespace tarry::alias {
namespace {

int busiest_step(std::span<const Reservation> reservations) {
  std::map<int, int64_t> changes;
  for (const Reservation& each : reservations) {
    changes[each.first] += each.bytes;
    changes[each.last + 1] -= each.bytes;
  }
  int busiest = 0;
  for (int64_t bytes = 0, most = 0; const auto [step, change] : changes) {
    bytes += change;
    if (bytes > most) std::tie(most, busiest) = std::pair(bytes, step);
  }
  return busiest;
}

template <typename Key>
std::vector<size_t> greatest_first(size_t count, Key key) {
  std::vector<size_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](size_t i) { return std::pair(-key(i), i); });
  return order;
}

}  // namespace

// The reservations that are live at the peak all overlap in time, so no two may share a byte. The
// one that ends last has the fewest idle outputs to choose from, and so chooses first.
std::vector<Overlay> overlay_peak(std::span<const Reservation> reservations,
                                  std::span<const IdleOutput> idle) {
  const int peak = busiest_step(reservations);
  const auto outputs = greatest_first(idle.size(), [&](size_t i) { return idle[i].first; });
  auto next = outputs.begin();
  std::multimap<int64_t, size_t> by_room;
  std::vector<Overlay> overlays;
  for (const size_t number :
       greatest_first(reservations.size(), [&](size_t i) { return reservations[i].last; })) {
    const Reservation& each = reservations[number];
    if (each.first > peak || each.last < peak) continue;
    for (; next != outputs.end() && idle[*next].first > each.last; ++next)
      by_room.emplace(idle[*next].bytes, *next);
    const auto fit = by_room.lower_bound(each.bytes);
    if (fit == by_room.end()) continue;
    auto output = by_room.extract(fit);
    overlays.push_back({.reservation = number,
                        .output = output.mapped(),
                        .offset = idle[output.mapped()].bytes - output.key()});
    output.key() -= aligned(each.bytes);
    by_room.insert(std::move(output));
  }
  return overlays;
}

// Each takes the output that is written soonest after it, and leaves the later ones to those that
// live longer. Size counts for more than time in who chooses first, since the arena is never
// smaller than the largest that is left in it.
std::vector<Overlay> overlay_all(std::span<const Reservation> reservations,
                                 std::span<const IdleOutput> idle) {
  constexpr int kMostOutputsTried = 64;
  std::multimap<int, size_t> by_first_write;
  for (size_t i = 0; i < idle.size(); ++i) by_first_write.emplace(idle[i].first, i);
  const auto weight = [&](size_t i) {
    const auto bytes = static_cast<double>(reservations[i].bytes);
    return bytes * bytes * (reservations[i].last - reservations[i].first + 1);
  };
  std::vector<Region> regions(idle.size());
  std::vector<Overlay> overlays;
  for (const size_t number : greatest_first(reservations.size(), weight)) {
    Reservation each = reservations[number];
    auto output = by_first_write.upper_bound(each.last);
    for (int tried = 0; output != by_first_write.end() && tried < kMostOutputsTried; ++output) {
      if (idle[output->second].bytes < each.bytes) continue;
      ++tried;
      each.offset = regions[output->second].lowest_offset_for(each);
      if (each.offset + each.bytes > idle[output->second].bytes) continue;
      regions[output->second].add(each);
      overlays.push_back({.reservation = number, .output = output->second, .offset = each.offset});
      break;
    }
  }
  return overlays;
}

}  // namespace tarry::alias
