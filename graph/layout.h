#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>

#include "tarry/dims.h"

namespace tarry::graph {

/// The product of `sizes[first, last)`.
inline int64_t product(const Dims& sizes, size_t first, size_t last) {
  int64_t count = 1;
  for (size_t axis = first; axis < last; ++axis) count *= sizes[axis];
  return count;
}

inline int64_t numel(const Dims& sizes) { return product(sizes, 0, sizes.size()); }

Dims with_inserted(const Dims& dims, size_t position, int64_t value);
Dims with_erased(const Dims& dims, size_t position);

/// The positions `[begin, end)` of a flat array.
struct Span {
  int64_t begin = 0;
  int64_t end = 0;
};

/// An affine map from indices to positions in a flat array: `offset + sum(index * stride)`.
///
/// This is the one indexing map of the whole system. A tensor is a Layout over a storage, a view
/// in a graph is a Layout over a value, and a load in a kernel is a Layout over a buffer.
struct Layout {
  Dims sizes;
  Dims strides;
  int64_t offset = 0;

  /// Row-major, from position zero.
  static Layout dense(const Dims& sizes) {
    Layout layout{.sizes = sizes, .strides = sizes};
    int64_t stride = 1;
    for (size_t axis = sizes.size(); axis-- > 0;) {
      layout.strides[axis] = stride;
      stride *= std::max<int64_t>(sizes[axis], 1);
    }
    return layout;
  }

  size_t rank() const { return sizes.size(); }
  int64_t numel() const { return graph::numel(sizes); }

  /// Whether successive indices reach successive positions.
  bool is_contiguous() const {
    int64_t expected = 1;
    for (size_t axis = rank(); axis-- > 0;) {
      if (sizes[axis] != 1 && strides[axis] != expected) return numel() == 0;
      expected *= sizes[axis];
    }
    return true;
  }
  /// Whether this is row-major over all of an array of `count` elements: a mere reshape.
  bool is_reshape_of(int64_t count) const {
    return offset == 0 && numel() == count && is_contiguous();
  }
  /// True only if no two indices reach one position.
  bool is_injective() const;
  /// Whether each position of an array of `count` elements is reached exactly once.
  bool is_permutation_of(int64_t count) const { return numel() == count && is_injective(); }

  /// The smallest span that holds every position reached.
  Span span() const;

  /// The same sequence of positions in the fewest axes.
  Layout coalesced() const;
  /// The same sequence of positions under other sizes, if strides can express it.
  std::optional<Layout> reshaped(const Dims& target) const;
  /// Repeats along new leading axes and axes of size one. `target` must be a broadcast of `sizes`.
  Layout broadcast(const Dims& target) const;
  Layout transposed(size_t a, size_t b) const;
  /// For a permutation: the layout that reads the permuted elements back in their first order.
  Layout inverse() const;

  friend bool operator==(const Layout&, const Layout&) = default;
};

/// The single layout equal to viewing an array by `inner` and that result by `outer`, if any.
std::optional<Layout> compose(const Layout& inner, const Layout& outer);

/// True only if no position is reached by both.
bool disjoint(const Layout& a, const Layout& b);

/// Calls `visit(position)` for each index in row-major order.
template <typename Visit>
void for_each_position(const Layout& layout, Visit visit) {
  Dims index = layout.sizes;
  for (int64_t& i : index) i = 0;
  int64_t position = layout.offset;
  for (int64_t left = layout.numel(); left > 0; --left) {
    visit(position);
    for (size_t axis = layout.rank(); axis-- > 0;) {
      position += layout.strides[axis];
      if (++index[axis] < layout.sizes[axis]) break;
      position -= layout.strides[axis] * layout.sizes[axis];
      index[axis] = 0;
    }
  }
}

}  // namespace tarry::graph
