#include "alias_analysis/lodging.h"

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
std::vector<size_t> latest_first(size_t count, Key key) {
  std::vector<size_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](size_t i) { return std::pair(-key(i), i); });
  return order;
}

}  // namespace

// All that is live at one step meets in time, so no byte is let twice. Whatever ends last has the
// fewest vacancies to choose from, and chooses first.
std::vector<Lodger> lodge(std::span<const Reservation> reservations,
                          std::span<const Vacancy> vacancies) {
  const int peak = busiest_step(reservations);
  const auto hosts = latest_first(vacancies.size(), [&](size_t i) { return vacancies[i].first; });
  auto next = hosts.begin();
  std::multimap<int64_t, size_t> by_room;
  std::vector<Lodger> lodgers;
  for (const size_t number :
       latest_first(reservations.size(), [&](size_t i) { return reservations[i].last; })) {
    const Reservation& each = reservations[number];
    if (each.first > peak || each.last < peak) continue;
    for (; next != hosts.end() && vacancies[*next].first > each.last; ++next)
      by_room.emplace(vacancies[*next].bytes, *next);
    const auto fit = by_room.lower_bound(each.bytes);
    if (fit == by_room.end()) continue;
    auto host = by_room.extract(fit);
    lodgers.push_back({.reservation = number,
                       .vacancy = host.mapped(),
                       .offset = vacancies[host.mapped()].bytes - host.key()});
    host.key() -= aligned(each.bytes);
    by_room.insert(std::move(host));
  }
  return lodgers;
}

}  // namespace tarry::alias
