#pragma once

#include <cstdint>
#include <span>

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

/// Sets each offset so that reservations whose live ranges overlap share no memory. Returns the
/// arena's size.
int64_t pack_arena(std::span<Reservation> reservations);

}  // namespace tarry::alias
