#pragma once

#include <cstdint>
#include <optional>

#include "graph/layout.h"

// A tensor as the *lines* along one of its axes: a layout of three axes, which are all that come
// before that one, that one, and all that come after it.

namespace tarry::graph {

enum LineAxis : uint8_t { kOuter, kAlong, kInner };

inline Dims line_sizes(const Dims& sizes, size_t axis) {
  return {product(sizes, 0, axis), sizes[axis], product(sizes, axis + 1, sizes.size())};
}

/// None if the axes on one side are not evenly spaced.
inline std::optional<Layout> as_lines(const Layout& layout, size_t axis) {
  return layout.reshaped(line_sizes(layout.sizes, axis));
}

/// The position of the first element of a line. Lines are numbered in row-major order.
inline int64_t line_start(const Layout& lines, int64_t line) {
  return lines.offset + line / lines.sizes[kInner] * lines.strides[kOuter] +
         line % lines.sizes[kInner] * lines.strides[kInner];
}

}  // namespace tarry::graph
