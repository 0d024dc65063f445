#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace tarry::alias {

inline constexpr int64_t kArenaAlignment = 256;

inline int64_t aligned(int64_t bytes) {
  return (bytes + kArenaAlignment - 1) / kArenaAlignment * kArenaAlignment;
}

/// Memory that is needed from step `first` to step `last`, both included.
struct Reservation {
  int first = 0;
  int last = 0;
  int64_t bytes = 0;
  int64_t offset = 0;
};

/// Memory in which reservations are placed one by one, in any order of time.
class Region {
 public:
  int64_t lowest_offset_for(const Reservation& next) const;
  void add(const Reservation& placed);

 private:
  std::vector<Reservation> by_offset_;
};

enum class Packing : uint8_t {
  /// Hands each step the memory that was freed last, which is still in the cache.
  Quick,
  /// Leaves fewer gaps, for a step that is short of memory.
  Tight,
};

/// Sets each offset so that reservations whose live ranges overlap share no memory. Returns the
/// arena's size.
int64_t pack_arena(std::span<Reservation> reservations, Packing packing = Packing::Quick);

}  // namespace tarry::alias
