#pragma once

#include <bitset>
#include <string_view>

#include "graph/fail.h"
#include "graph/shape_rules.h"

namespace tarry::lazy {

using AxisSet = std::bitset<Dims::kMaxRank>;

/// Throws if an axis is out of range or named twice.
inline AxisSet resolve_axes(std::string_view caller, const Dims& dims, size_t rank) {
  AxisSet axes;
  for (const int64_t dim : dims) axes.set(graph::resolve_axis(caller, dim, rank));
  if (axes.count() != dims.size()) fail("{}: an axis is named twice in {}", caller, dims);
  return axes;
}

/// Calls `visit(first, last)` for each run of adjacent axes in the set, from the inside out.
template <typename Visit>
void for_each_run(const AxisSet& axes, size_t rank, const Visit& visit) {
  for (size_t first = rank; first > 0;) {
    const size_t last = first--;
    if (!axes[first]) continue;
    while (first > 0 && axes[first - 1]) --first;
    visit(first, last);
  }
}

/// Throws if a result that has one axis more than `sizes` would have too many.
inline void check_room_for_axis(std::string_view caller, const Dims& sizes) {
  if (sizes.size() < Dims::kMaxRank) return;
  fail("{}: cannot add an axis to {}: a tensor has at most {}", caller, sizes, Dims::kMaxRank);
}

}  // namespace tarry::lazy
