#pragma once

#include "lazy/recording/tensor_impl.h"

namespace tarry::lazy {

/// Other elements of the storage of `x`, with its history. `sliced_stride` is the stride of an axis
/// that the view leaves a part of out, or zero.
Tensor view_of(const Tensor& x, const graph::Layout& layout, int64_t sliced_stride = 0);

/// Where a view lies in its root.
///
/// A view has no autograd node. However many view ops led to it, it is one layout over the root's
/// storage, so its gradient goes to the root through that layout. And a write through any view is
/// a new node of the root, which every other view sees with nothing to bring up to date.
class ViewMap {
 public:
  explicit ViewMap(TensorImpl& view);

  const Dims& sizes() const { return view_.sizes; }

  /// Sums `gradient` along the axes that the view repeats, and drops the repeats from this map.
  Tensor collapse_repeats(const Tensor& gradient);
  /// If the view has each element of the root once: its gradient as the root's. Else undefined.
  Tensor rearranged(const Tensor& gradient) const;

  /// Whether region() can be taken of `whole`, a tensor of the root's shape.
  bool fits(const Tensor& whole) const;
  /// A new tensor that fits, holding `whole`, or zeros if that is undefined. It has the dtype and
  /// the device of `part`.
  Tensor laid_out(const Tensor& whole, const Tensor& part) const;
  /// The elements of `whole` that the view covers.
  Tensor region(const Tensor& whole) const;

  /// True only if the two views share no element in any run of the graph.
  bool always_apart_from(const ViewMap& other) const;

 private:
  /// Both count from the root's first element in memory.
  graph::Layout view_;
  graph::Layout root_;
  int64_t offset_step_;
  bool offsets_vary_;
};

}  // namespace tarry::lazy
