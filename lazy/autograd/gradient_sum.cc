#include "lazy/autograd/gradient_sum.h"

#include <algorithm>

#include "tarry/operators.h"

namespace tarry::lazy {
namespace {

/// Each new part is compared with all the others.
constexpr size_t kMaxParts = 512;

Tensor own_copy(const Tensor& gradient) {
  return leading_to(tracks(gradient) ? Edge::into(impl(gradient)) : Edge(), gradient);
}

/// Undoes a broadcast.
Tensor sum_to(const Tensor& gradient, const Dims& sizes) {
  const Dims& from = impl(gradient).layout.sizes;
  if (from == sizes) return gradient;
  const size_t added = from.size() - sizes.size();
  Dims axes;
  for (size_t axis = 0; axis < from.size(); ++axis) {
    if (from[axis] != (axis < added ? 1 : sizes[axis - added])) {
      axes.push_back(static_cast<int64_t>(axis));
    }
  }
  return (axes.empty() ? gradient : gradient.sum(axes, /*keepdim=*/true)).reshape(sizes);
}

}  // namespace

GradientSum GradientSum::into(Tensor gradient) {
  GradientSum sum;
  sum.total_ = std::move(gradient);
  sum.is_leaf_ = true;
  // The history of an earlier gradient may need it as it is.
  sum.owned_ = !grad_enabled();
  return sum;
}

void GradientSum::add(const Edge& edge, Tensor gradient) {
  const graph::Type& type = edge.node->type;
  gradient = sum_to(gradient, edge.view ? edge.view->sizes() : type.sizes).to(type.dtype);
  if (!edge.view) {
    add_whole(gradient);
    return;
  }
  ViewMap view = *edge.view;
  gradient = view.collapse_repeats(gradient);
  if (const Tensor whole = view.rearranged(gradient); whole.defined()) {
    add_whole(whole);
  } else {
    add_part(view, gradient);
  }
}

void GradientSum::add_whole(const Tensor& gradient) {
  parts_.reset();
  if (!total_.defined()) {
    // A clone shares the node, so a leaf takes its first gradient over without a copy.
    total_ = is_leaf_ ? own_copy(gradient) : gradient;
  } else if (owned_) {
    total_.add_(gradient);
  } else {
    total_ = total_ + gradient;
    owned_ = true;
  }
}

void GradientSum::add_part(const ViewMap& view, const Tensor& gradient) {
  if (!total_.defined()) parts_.emplace();
  if (!total_.defined() || !owned_ || !view.fits(total_)) {
    total_ = view.laid_out(total_, gradient);
    owned_ = true;
  }
  const auto apart = [&](const ViewMap& part) { return part.always_apart_from(view); };
  if (parts_ && parts_->size() < kMaxParts && std::ranges::all_of(*parts_, apart)) {
    parts_->push_back(view);
    view.region(total_).copy_(gradient);
  } else {
    parts_.reset();
    view.region(total_).add_(gradient);
  }
}

}  // namespace tarry::lazy
