#pragma once

#include <span>
#include <vector>

#include "alias_analysis/arena.h"

namespace tarry::alias {

/// An output's new buffer, which nothing uses before step `first`.
struct IdleOutput {
  int first = 0;
  int64_t bytes = 0;
};

/// A reservation that lies in an idle output, and not in the arena.
struct Overlay {
  size_t reservation = 0;
  size_t output = 0;
  int64_t offset = 0;
};

/// Moves what it can of the arena's peak into idle outputs. That is how a backward pass's
/// activations come to share memory with the gradients of the layers before them.
std::vector<Overlay> overlay_peak(std::span<const Reservation> reservations,
                                  std::span<const IdleOutput> idle);

/// Moves there all that it can, at any step. A plan that recomputes has many peaks.
std::vector<Overlay> overlay_all(std::span<const Reservation> reservations,
                                 std::span<const IdleOutput> idle);

}  // namespace tarry::alias
