#include "lazy/autograd/view_map.h"

#include <numeric>

#include "lazy/autograd/node.h"
#include "lazy/recording/primitives.h"
#include "lazy/recording/storage_state.h"

namespace tarry::lazy {

Tensor view_of(const Tensor& x, const graph::Layout& layout, int64_t sliced_stride) {
  TensorImpl& source = impl(x);
  Tensor view =
      TensorImpl::wrap({.storage = source.storage,
                        .layout = layout,
                        .offset_multiple = std::gcd(source.offset_multiple, sliced_stride)});
  if (source.root().node && !grad_enabled()) {
    impl(view).hides_history = true;
  } else {
    impl(view).base = source.base ? source.base : TensorImpl::of(x);
  }
  return view;
}

ViewMap::ViewMap(TensorImpl& view)
    : view_(view.layout),
      root_(view.root().layout),
      offset_step_(view.offset_multiple),
      offsets_vary_(offset_step_ != 0 && offsets_vary(*view.storage)) {
  const int64_t start = root_.span().begin;
  view_.offset -= start;
  root_.offset -= start;
  // The step holds for offsets from the storage's start, and these count from the root's.
  if (view.root().offset_multiple != 0) offset_step_ = 1;
}

Tensor ViewMap::collapse_repeats(const Tensor& gradient) {
  Dims repeated;
  for (size_t axis = 0; axis < view_.rank(); ++axis) {
    if (view_.strides[axis] != 0 || view_.sizes[axis] == 1) continue;
    repeated.push_back(static_cast<int64_t>(axis));
    view_.sizes[axis] = 1;
  }
  return repeated.empty() ? gradient : gradient.sum(repeated, /*keepdim=*/true);
}

Tensor ViewMap::rearranged(const Tensor& gradient) const {
  if (!root_.is_contiguous() || !view_.is_permutation_of(root_.numel())) return {};
  if (view_.is_contiguous()) return gradient.reshape(root_.sizes);
  const Tensor dense = gradient.contiguous();
  graph::Layout permuted = view_.inverse();
  permuted.offset += impl(dense).layout.offset;
  return view_of(dense, permuted).reshape(root_.sizes);
}

bool ViewMap::fits(const Tensor& whole) const {
  return impl(whole).layout.coalesced() == root_.coalesced();
}

Tensor ViewMap::laid_out(const Tensor& whole, const Tensor& part) const {
  const bool dense = root_.is_contiguous();
  const graph::Type type{.dtype = part.dtype(),
                         .sizes = dense ? root_.sizes : Dims(root_.span().end)};
  Tensor result = record::fill("backward", impl(part).session(), Literal(0), type);
  impl(result).layout = root_;
  if (whole.defined()) result.copy_(whole);
  return result;
}

Tensor ViewMap::region(const Tensor& whole) const {
  const std::shared_ptr<Storage>& storage = impl(whole).storage;
  if (offsets_vary_) let_offsets_vary(*storage);
  return view_of(whole, view_, offset_step_);
}

bool ViewMap::always_apart_from(const ViewMap& other) const {
  return !offsets_vary_ && !other.offsets_vary_ && disjoint(view_, other.view_);
}

}  // namespace tarry::lazy
