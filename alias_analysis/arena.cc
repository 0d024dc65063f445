#include "alias_analysis/arena.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <set>
#include <tuple>
#include <utility>
#include <vector>

namespace tarry::alias {
namespace {

/// A best-fit heap that grows at its end.
class Heap {
 public:
  int64_t size() const { return size_; }

  int64_t allocate(int64_t bytes) {
    if (const auto fit = by_size_.lower_bound({bytes, 0}); fit != by_size_.end()) {
      const auto [gap, offset] = *fit;
      remove_gap(by_offset_.find(offset));
      if (gap > bytes) add_gap(offset + bytes, gap - bytes);
      return offset;
    }
    const int64_t offset = absorb_gap_before(size_);
    size_ = offset + bytes;
    return offset;
  }

  void free(int64_t offset, int64_t bytes) {
    int64_t end = offset + bytes;
    if (const auto after = by_offset_.find(end); after != by_offset_.end()) {
      end += after->second;
      remove_gap(after);
    }
    const int64_t start = absorb_gap_before(offset);
    add_gap(start, end - start);
  }

 private:
  /// Removes the gap that ends at `end`, if there is one, and returns where it started.
  int64_t absorb_gap_before(int64_t end) {
    const auto after = by_offset_.lower_bound(end);
    if (after == by_offset_.begin()) return end;
    const auto [offset, bytes] = *std::prev(after);
    if (offset + bytes != end) return end;
    remove_gap(std::prev(after));
    return offset;
  }

  void add_gap(int64_t offset, int64_t bytes) {
    by_offset_.emplace(offset, bytes);
    by_size_.emplace(bytes, offset);
  }

  void remove_gap(std::map<int64_t, int64_t>::iterator gap) {
    by_size_.erase({gap->second, gap->first});
    by_offset_.erase(gap);
  }

  std::map<int64_t, int64_t> by_offset_;
  std::set<std::pair<int64_t, int64_t>> by_size_;
  int64_t size_ = 0;
};

/// Replays the steps against a heap.
int64_t pack_in_order(std::span<Reservation> reservations) {
  enum class Event : uint8_t { Allocate, Free };
  std::vector<std::tuple<int, Event, size_t>> events;
  for (size_t i = 0; i < reservations.size(); ++i) {
    if (reservations[i].bytes == 0) continue;
    events.emplace_back(reservations[i].first, Event::Allocate, i);
    events.emplace_back(reservations[i].last, Event::Free, i);
  }
  std::ranges::sort(events);

  Heap heap;
  for (const auto& [time, event, index] : events) {
    Reservation& reservation = reservations[index];
    if (event == Event::Allocate) {
      reservation.offset = heap.allocate(aligned(reservation.bytes));
    } else {
      heap.free(reservation.offset, aligned(reservation.bytes));
    }
  }
  return heap.size();
}

/// Puts the largest first, and of equals the longest lived, each as low as it goes.
int64_t pack_by_size(std::span<Reservation> reservations) {
  std::vector<Reservation*> order;
  for (Reservation& each : reservations) order.push_back(&each);
  std::ranges::sort(order, {}, [](const Reservation* each) {
    return std::tuple(-each->bytes, each->first - each->last, each);
  });
  Region arena;
  int64_t size = 0;
  for (Reservation* next : order) {
    next->offset = arena.lowest_offset_for(*next);
    arena.add(*next);
    size = std::max(size, next->offset + aligned(next->bytes));
  }
  return size;
}

}  // namespace

int64_t Region::lowest_offset_for(const Reservation& next) const {
  int64_t offset = 0;
  for (const Reservation& other : by_offset_) {
    if (other.offset >= offset + next.bytes) break;
    if (other.first <= next.last && next.first <= other.last)
      offset = std::max(offset, other.offset + aligned(other.bytes));
  }
  return offset;
}

void Region::add(const Reservation& placed) {
  by_offset_.insert(std::ranges::upper_bound(by_offset_, placed.offset, {}, &Reservation::offset),
                    placed);
}

int64_t pack_arena(std::span<Reservation> reservations, Packing packing) {
  // Packing by size is quadratic, though at only a nanosecond or so for each pair.
  constexpr size_t kMostBySize = 1 << 14;
  const int64_t in_order = pack_in_order(reservations);
  if (packing == Packing::Quick || reservations.size() > kMostBySize) return in_order;
  const int64_t by_size = pack_by_size(reservations);
  return by_size < in_order ? by_size : pack_in_order(reservations);
}

}  // namespace tarry::alias
