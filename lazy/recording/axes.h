#pragma once

#include <bitset>
#include <string_view>

#include "graph/fail.h"
#include "graph/shape_rules.h"
#include "graph/unsupported.h"
#include "lazy/recording/tensor_impl.h"

namespace tarry::lazy {

using AxisSet = std::bitset<Dims::kMaxRank>;

/// Throws unless `x` has that axis.
inline size_t axis_of(std::string_view caller, const Tensor& x, int64_t dim) {
  return graph::resolve_real_axis(caller, dim, impl(x, caller).layout.rank());
}

inline int64_t size_along(std::string_view caller, const Tensor& x, int64_t dim) {
  return impl(x, caller).layout.sizes[axis_of(caller, x, dim)];
}

/// Throws if an axis is out of range or named twice.
inline AxisSet resolve_axes(std::string_view caller, const Dims& dims, size_t rank) {
  AxisSet axes;
  for (const int64_t dim : dims) axes.set(graph::resolve_axis(caller, dim, rank));
  if (axes.count() != dims.size()) fail("{}: an axis is named twice in {}", caller, dims);
  return axes;
}

/// The same for a reduction, where an empty list means every axis.
inline AxisSet reduced_axes(std::string_view caller, const Dims& dims, size_t rank) {
  return dims.empty() ? ~AxisSet() : resolve_axes(caller, dims, rank);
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

/// The shape in which one value for each channel broadcasts against [samples, channels, ...].
inline Dims per_channel(const Dims& sizes) {
  Dims shape = sizes[1];
  while (shape.size() + 1 < sizes.size()) shape.push_back(1);
  return shape;
}

/// Every axis of [samples, channels, ...] but the channels'.
inline Dims all_but_channels(const Dims& sizes) {
  Dims axes = 0;
  for (int64_t axis = 2; axis < std::ssize(sizes); ++axis) axes.push_back(axis);
  return axes;
}

/// Throws if a result that has one axis more than `sizes` would have too many.
inline void check_room_for_axis(std::string_view caller, const Dims& sizes) {
  if (sizes.size() < Dims::kMaxRank) return;
  throw Unsupported(fmt::format("{}: cannot add an axis to {}: a tensor has at most {}", caller,
                                sizes, Dims::kMaxRank));
}

}  // namespace tarry::lazy
