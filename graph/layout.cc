#include "graph/layout.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <utility>

namespace tarry::graph {
namespace {

/// The axes, from the largest stride to the smallest.
Dims axes_by_stride(const Layout& layout) {
  Dims axes = layout.sizes;
  std::iota(axes.begin(), axes.end(), 0);
  std::ranges::sort(axes, std::greater(),
                    [&](int64_t axis) { return std::pair(std::abs(layout.strides[axis]), -axis); });
  return axes;
}

/// The positions reached, modulo `period`, if they do not wrap around.
std::optional<Span> span_modulo(Layout layout, int64_t period) {
  for (int64_t& stride : layout.strides) {
    if (stride % period == 0) stride = 0;
  }
  layout.offset %= period;
  const Span span = layout.span();
  if (span.begin < 0 || span.end > period) return std::nullopt;
  return span;
}

/// Asks whether two indices of a layout reach one position, by trying each difference between them
/// from the axis of the largest stride down. A difference is tried only if the later axes could
/// still cancel it, so where each stride exceeds the reach of the smaller ones, none is.
class OverlapSearch {
 public:
  explicit OverlapSearch(const Layout& layout) {
    for (const int64_t axis : axes_by_stride(layout)) {
      if (layout.sizes[axis] == 1) continue;
      most_steps_.push_back(layout.sizes[axis] - 1);
      strides_.push_back(std::abs(layout.strides[axis]));
    }
    later_reach_ = strides_;
    int64_t reach = 0;
    for (size_t axis = strides_.size(); axis-- > 0;) {
      later_reach_[axis] = reach;
      reach += most_steps_[axis] * strides_[axis];
    }
  }

  bool finds_overlap() const {
    if (!strides_.empty() && strides_.back() == 0) return true;
    for (size_t first = 0; first < strides_.size(); ++first) {
      if (cancels(first, 0, /*least_steps=*/1)) return true;
    }
    return false;
  }

 private:
  /// Whether steps along the axes from `axis` on can add up to `distance`.
  bool cancels(size_t axis, int64_t distance, int64_t least_steps) const {
    const int64_t stride = strides_[axis];
    const int64_t slack = later_reach_[axis];
    // The bounds may be one too wide, since division rounds toward zero.
    const int64_t last = std::min(most_steps_[axis], (distance + slack) / stride);
    for (int64_t steps = std::max(least_steps, (distance - slack) / stride); steps <= last;
         ++steps) {
      const int64_t rest = distance - steps * stride;
      if (rest == 0 || (std::abs(rest) <= slack && cancels(axis + 1, rest, -most_steps_[axis + 1])))
        return true;
    }
    return false;
  }

  Dims most_steps_;
  Dims strides_;
  /// How far the axes after each can move together.
  Dims later_reach_;
};

bool apart(Span a, Span b) { return a.end <= b.begin || b.end <= a.begin; }

}  // namespace

Dims with_inserted(const Dims& dims, size_t position, int64_t value) {
  Dims result = dims;
  result.push_back(value);
  std::rotate(result.begin() + position, result.end() - 1, result.end());
  return result;
}

Dims with_erased(const Dims& dims, size_t position) {
  Dims result;
  for (size_t i = 0; i < dims.size(); ++i) {
    if (i != position) result.push_back(dims[i]);
  }
  return result;
}

bool Layout::is_injective() const {
  return is_contiguous() || !OverlapSearch(*this).finds_overlap();
}

Span Layout::span() const {
  if (numel() == 0) return {};
  Span span{.begin = offset, .end = offset + 1};
  for (size_t axis = 0; axis < rank(); ++axis) {
    const int64_t reach = (sizes[axis] - 1) * strides[axis];
    (reach < 0 ? span.begin : span.end) += reach;
  }
  return span;
}

Layout Layout::coalesced() const {
  Layout result{.offset = offset};
  for (size_t axis = 0; axis < rank(); ++axis) {
    if (sizes[axis] == 1) continue;
    if (result.rank() > 0 && result.strides.back() == sizes[axis] * strides[axis]) {
      result.sizes.back() *= sizes[axis];
      result.strides.back() = strides[axis];
    } else {
      result.sizes.push_back(sizes[axis]);
      result.strides.push_back(strides[axis]);
    }
  }
  return result;
}

std::optional<Layout> Layout::reshaped(const Dims& target) const {
  Layout result = dense(target);
  result.offset = offset;
  if (is_contiguous()) return result;

  // Each axis of the coalesced form must be split among whole axes of the target.
  const Layout runs = coalesced();
  size_t run = runs.rank();
  int64_t left = 1;
  int64_t stride = 1;
  for (size_t axis = target.size(); axis-- > 0;) {
    if (left == 1 && target[axis] != 1) {
      --run;
      left = runs.sizes[run];
      stride = runs.strides[run];
    }
    if (left % target[axis] != 0) return std::nullopt;
    result.strides[axis] = stride;
    stride *= target[axis];
    left /= target[axis];
  }
  return result;
}

Layout Layout::broadcast(const Dims& target) const {
  Layout result{.sizes = target, .strides = target, .offset = offset};
  const size_t added = target.size() - rank();
  for (size_t axis = 0; axis < target.size(); ++axis) {
    const bool kept = axis >= added && sizes[axis - added] == target[axis];
    result.strides[axis] = kept ? strides[axis - added] : 0;
  }
  return result;
}

Layout Layout::transposed(size_t a, size_t b) const {
  Layout result = *this;
  std::swap(result.sizes[a], result.sizes[b]);
  std::swap(result.strides[a], result.strides[b]);
  return result;
}

Layout Layout::inverse() const {
  const Layout forward = dense(sizes);
  Layout result;
  for (const int64_t axis : axes_by_stride(*this)) {
    const bool reversed = strides[axis] < 0;
    result.sizes.push_back(sizes[axis]);
    result.strides.push_back(reversed ? -forward.strides[axis] : forward.strides[axis]);
    if (reversed) result.offset += (sizes[axis] - 1) * forward.strides[axis];
  }
  return result;
}

// `outer` yields flat positions in `inner`'s shape. Written as digits in that shape's mixed radix,
// they are affine in the indices as long as no digit ever carries into its neighbour.
std::optional<Layout> compose(const Layout& inner, const Layout& outer) {
  const Layout radix = inner.coalesced();
  Layout result{.sizes = outer.sizes, .strides = outer.strides, .offset = inner.offset};
  for (int64_t& stride : result.strides) stride = 0;

  Layout rest = outer;
  for (size_t place = radix.rank(); place-- > 0;) {
    const int64_t base = radix.sizes[place];
    Layout digit = rest;
    digit.offset %= base;
    rest.offset /= base;
    for (size_t axis = 0; axis < outer.rank(); ++axis) {
      digit.strides[axis] %= base;
      rest.strides[axis] /= base;
      result.strides[axis] += digit.strides[axis] * radix.strides[place];
    }
    const Span digits = digit.span();
    if (digits.begin < 0 || digits.end > base) return std::nullopt;
    result.offset += digit.offset * radix.strides[place];
  }
  return result;
}

bool disjoint(const Layout& a, const Layout& b) {
  if (apart(a.span(), b.span())) return true;
  // Column ranges of one matrix interleave, but are apart modulo the length of a row.
  return std::ranges::any_of(a.strides, [&](int64_t stride) {
    if (std::abs(stride) <= 1) return false;
    const std::optional<Span> first = span_modulo(a, std::abs(stride));
    const std::optional<Span> second = span_modulo(b, std::abs(stride));
    return first && second && apart(*first, *second);
  });
}

}  // namespace tarry::graph
