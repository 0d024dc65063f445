#pragma once

#include <span>
#include <vector>

#include "alias_analysis/arena.h"

namespace tarry::alias {

/// An output's new buffer, which nothing uses before step `first`.
struct Vacancy {
  int first = 0;
  int64_t bytes = 0;
};

/// A reservation that lies in a vacancy, and not in the arena.
struct Lodger {
  size_t reservation = 0;
  size_t vacancy = 0;
  int64_t offset = 0;
};

/// Moves what it can of the arena's peak into vacancies. That is how a backward pass's activations
/// come to share memory with the gradients of the layers before them.
std::vector<Lodger> lodge(std::span<const Reservation> reservations,
                          std::span<const Vacancy> vacancies);

}  // namespace tarry::alias
