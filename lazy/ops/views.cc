#include <algorithm>

#include "lazy/autograd/node.h"
#include "lazy/recording/axes.h"

namespace tarry {
namespace {

using graph::Layout;
using lazy::impl;
using lazy::view_of;

/// Fills in a size given as -1.
Dims resolve_shape(std::string_view caller, const Dims& shape, const Dims& sizes) {
  Dims resolved = shape;
  int64_t* unknown = std::ranges::find(resolved, -1);
  if (unknown != resolved.end()) *unknown = 1;
  if (std::ranges::count(resolved, -1) > 0)
    fail("{}: only one size may be -1, got {}", caller, shape);
  graph::check_sizes(caller, resolved);
  const int64_t known = graph::numel(resolved);
  if (unknown != resolved.end() && known > 0) *unknown = graph::numel(sizes) / known;
  if (graph::numel(resolved) != graph::numel(sizes) || (unknown != resolved.end() && known == 0)) {
    fail("{}: the shape {} does not fit a tensor of shape {}", caller, shape, sizes);
  }
  return resolved;
}

Layout without_axis(const Layout& layout, size_t axis) {
  return {.sizes = graph::with_erased(layout.sizes, axis),
          .strides = graph::with_erased(layout.strides, axis),
          .offset = layout.offset};
}

}  // namespace

Tensor Tensor::view(const Dims& shape) const {
  const Layout& layout = impl(*this, "view").layout;
  const std::optional<Layout> reshaped =
      layout.reshaped(resolve_shape("view", shape, layout.sizes));
  if (!reshaped) {
    fail("view: sizes {} with strides {} cannot be seen as {}; use reshape()", layout.sizes,
         layout.strides, shape);
  }
  return view_of(*this, *reshaped);
}

Tensor Tensor::reshape(const Dims& shape) const {
  const Layout& layout = impl(*this, "reshape").layout;
  const Dims sizes = resolve_shape("reshape", shape, layout.sizes);
  const std::optional<Layout> reshaped = layout.reshaped(sizes);
  return reshaped ? view_of(*this, *reshaped) : clone().view(sizes);
}

Tensor Tensor::flatten(int64_t start_dim, int64_t end_dim) const {
  const Dims& sizes = impl(*this, "flatten").layout.sizes;
  const size_t first = graph::resolve_axis("flatten", start_dim, sizes.size());
  const size_t last = graph::resolve_axis("flatten", end_dim, sizes.size());
  if (first > last) fail("flatten: axis {} comes after axis {}", start_dim, end_dim);
  if (sizes.empty()) return view({1});
  Dims shape = sizes;
  shape[first] = graph::product(sizes, first, last + 1);
  for (size_t axis = first; axis < last; ++axis) shape = graph::with_erased(shape, first + 1);
  return reshape(shape);
}

Tensor Tensor::transpose(int64_t dim0, int64_t dim1) const {
  const Layout& layout = impl(*this, "transpose").layout;
  return view_of(*this, layout.transposed(graph::resolve_axis("transpose", dim0, layout.rank()),
                                          graph::resolve_axis("transpose", dim1, layout.rank())));
}

Tensor Tensor::t() const {
  if (impl(*this, "t").layout.rank() > 2) fail("t: expected at most 2 dimensions, got {}", sizes());
  return transpose(0, -1);
}

Tensor Tensor::permute(const Dims& dims) const {
  const Layout& layout = impl(*this, "permute").layout;
  if (dims.size() != layout.rank()) {
    fail("permute: {} does not list each axis of {}", dims, layout.sizes);
  }
  lazy::resolve_axes("permute", dims, layout.rank());
  Layout permuted{.offset = layout.offset};
  for (const int64_t dim : dims) {
    const size_t axis = graph::resolve_axis("permute", dim, layout.rank());
    permuted.sizes.push_back(layout.sizes[axis]);
    permuted.strides.push_back(layout.strides[axis]);
  }
  return view_of(*this, permuted);
}

Tensor Tensor::expand(const Dims& shape) const {
  const Layout& layout = impl(*this, "expand").layout;
  Dims sizes = shape;
  bool fits = shape.size() >= layout.rank();
  for (size_t axis = 0; fits && axis < layout.rank(); ++axis) {
    int64_t& size = sizes[shape.size() - layout.rank() + axis];
    if (size == -1) size = layout.sizes[axis];
    fits = layout.sizes[axis] == size || layout.sizes[axis] == 1;
  }
  if (!fits) fail("expand: the shape {} does not broadcast to {}", layout.sizes, shape);
  graph::check_sizes("expand", sizes);
  return view_of(*this, layout.broadcast(sizes));
}

Tensor Tensor::unsqueeze(int64_t dim) const {
  const Layout& layout = impl(*this, "unsqueeze").layout;
  lazy::check_room_for_axis("unsqueeze", layout.sizes);
  const size_t axis = graph::resolve_axis("unsqueeze", dim, layout.rank() + 1);
  const int64_t stride = axis < layout.rank() ? layout.sizes[axis] * layout.strides[axis] : 1;
  return view_of(*this, {.sizes = graph::with_inserted(layout.sizes, axis, 1),
                         .strides = graph::with_inserted(layout.strides, axis, stride),
                         .offset = layout.offset});
}

Tensor Tensor::squeeze(int64_t dim) const {
  const Layout& layout = impl(*this, "squeeze").layout;
  const size_t axis = graph::resolve_axis("squeeze", dim, layout.rank());
  const bool drops = layout.rank() > 0 && layout.sizes[axis] == 1;
  return view_of(*this, drops ? without_axis(layout, axis) : layout);
}

Tensor Tensor::slice(int64_t dim, int64_t start, int64_t end, int64_t step) const {
  Layout layout = impl(*this, "slice").layout;
  const size_t axis = graph::resolve_real_axis("slice", dim, layout.rank());
  if (step <= 0) fail("slice: the step must be positive, got {}", step);
  const int64_t size = layout.sizes[axis];
  const int64_t stride = layout.strides[axis];
  const auto clamp = [&](int64_t bound, int64_t least) {
    return std::clamp(bound < 0 ? bound + size : bound, least, size);
  };
  start = clamp(start, 0);
  const int64_t length = clamp(end, start) - start;
  layout.sizes[axis] = length == 0 ? 0 : (length - 1) / step + 1;
  layout.offset += start * stride;
  if (layout.sizes[axis] > 1) layout.strides[axis] *= step;
  return view_of(*this, layout, layout.sizes[axis] < size ? stride : 0);
}

Tensor Tensor::select(int64_t dim, int64_t index) const {
  Layout layout = impl(*this, "select").layout;
  const size_t axis = graph::resolve_real_axis("select", dim, layout.rank());
  const int64_t size = layout.sizes[axis];
  if (index < -size || index >= size) {
    fail("select: index {} is out of range for axis {} of {}", index, dim, layout.sizes);
  }
  layout.offset += (index < 0 ? index + size : index) * layout.strides[axis];
  return view_of(*this, without_axis(layout, axis), size > 1 ? layout.strides[axis] : 0);
}

Tensor Tensor::flip(const Dims& dims) const {
  Layout layout = impl(*this, "flip").layout;
  const lazy::AxisSet axes = lazy::resolve_axes("flip", dims, layout.rank());
  for (size_t axis = 0; axis < layout.rank(); ++axis) {
    if (!axes[axis]) continue;
    layout.offset += (layout.sizes[axis] - 1) * layout.strides[axis];
    layout.strides[axis] *= -1;
  }
  return lazy::observed("flip", {*this}, [&] { return view_of(*this, layout).clone(); });
}

}  // namespace tarry
