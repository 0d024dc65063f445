#include "lazy/ops/windows.h"

#include "lazy/autograd/view_map.h"
#include "tarry/functions.h"

namespace tarry::lazy {

Tensor Slide::windows(const Tensor& x, Scalar outside) const {
  const int64_t needed = (places - 1) * stride + (taps - 1) * dilation + 1;
  std::vector<int64_t> amounts(-2 * dim - 2);
  amounts.insert(amounts.end(), {padding, std::max<int64_t>(needed - padding - x.size(dim), 0)});
  const Tensor padded = pad(x.detach(), amounts, outside);

  graph::Layout layout = impl(padded.unsqueeze(dim)).layout;
  const size_t axis = x.dim() + dim;
  layout.sizes[axis] = places;
  layout.sizes[axis + 1] = taps;
  layout.strides[axis + 1] = layout.strides[axis] * dilation;
  layout.strides[axis] *= stride;
  graph::check_sizes("pooling", layout.sizes);
  return view_of(padded, layout);
}

Pooling::Pooling(std::string_view caller, const Tensor& x, const Dims& window, const Dims& stride,
                 const Dims& padding, const Dims& dilation, bool rounds_up) {
  const size_t rank = spatial_rank(caller, x);
  window_ = per_axis(caller, "window", window, rank, 1);
  graph::check_sizes(caller, window_);
  stride_ = per_axis(caller, "stride", stride.empty() ? window : stride, rank, 1);
  padding_ = per_axis(caller, "padding", padding, rank, 0);
  dilation_ = per_axis(caller, "dilation", dilation, rank, 1);
  for (size_t axis = 0; axis < rank; ++axis) {
    if (2 * padding_[axis] > window_[axis])
      fail("{}: the padding {} is over half of the window {}", caller, padding_, window_);
    const int64_t size = x.sizes()[axis + 2];
    const int64_t room = size + 2 * padding_[axis] - (window_[axis] - 1) * dilation_[axis] - 1 +
                         (rounds_up ? stride_[axis] - 1 : 0);
    if (room < 0)
      fail("{}: a window of {} does not fit in {} with the padding {}", caller, window_, x.sizes(),
           padding_);
    const int64_t last = room / stride_[axis];
    places_.push_back(rounds_up && last * stride_[axis] >= size + padding_[axis] ? last : last + 1);
    // A window that is rounded up may be far larger than the image. The rest of it meets nothing.
    const int64_t reach = std::max<int64_t>(size + 2 * padding_[axis] - 1, 0) / dilation_[axis];
    window_[axis] = std::min(window_[axis], reach + 1);
  }
}

std::vector<Slide> Pooling::slides() const {
  std::vector<Slide> slides;
  for (size_t axis = window_.size(); axis-- > 0;) {
    if (window_[axis] == 1 && stride_[axis] == 1) continue;
    slides.push_back({.dim = static_cast<int64_t>(axis) - std::ssize(window_),
                      .taps = window_[axis],
                      .places = places_[axis],
                      .stride = stride_[axis],
                      .padding = padding_[axis],
                      .dilation = dilation_[axis]});
  }
  return slides;
}

Pooling Pooling::over_padded() const {
  Pooling same = *this;
  std::ranges::fill(same.padding_, 0);
  return same;
}

std::vector<Tensor> Pooling::taps(const Tensor& x, Scalar outside) const {
  const auto dim_of = [&](size_t axis) { return static_cast<int64_t>(axis) - std::ssize(window_); };
  const auto span_of = [&](size_t axis) { return (places_[axis] - 1) * stride_[axis] + 1; };
  std::vector<int64_t> amounts;
  for (size_t axis = window_.size(); axis-- > 0;) {
    const int64_t needed = span_of(axis) + (window_[axis] - 1) * dilation_[axis];
    amounts.insert(
        amounts.end(),
        {padding_[axis], std::max<int64_t>(needed - padding_[axis] - x.size(dim_of(axis)), 0)});
  }
  std::vector<Tensor> slices = {pad(x, amounts, outside)};
  for (size_t axis = 0; axis < window_.size(); ++axis) {
    std::vector<Tensor> finer;
    for (const Tensor& slice : slices) {
      for (int64_t first = 0; first < window_[axis] * dilation_[axis]; first += dilation_[axis]) {
        finer.push_back(slice.slice(dim_of(axis), first, first + span_of(axis), stride_[axis]));
      }
    }
    slices = std::move(finer);
  }
  return slices;
}

std::vector<Pooling::Phase> Pooling::phases() const {
  std::vector<Phase> phases;
  for (int64_t tap = tap_count(); tap-- > 0;) {
    Dims start;
    Dims place;
    for (size_t axis = 0; axis < window_.size(); ++axis) {
      const int64_t index = tap / graph::product(window_, axis + 1, window_.size()) % window_[axis];
      const int64_t element = index * dilation_[axis] - padding_[axis];
      start.push_back((element % stride_[axis] + stride_[axis]) % stride_[axis]);
      place.push_back((start.back() - element) / stride_[axis]);
    }
    auto phase = std::ranges::find(phases, start, &Phase::start);
    if (phase == phases.end()) phase = phases.insert(phase, {.start = start});
    phase->first_places.push_back(place);
  }
  return phases;
}

}  // namespace tarry::lazy
