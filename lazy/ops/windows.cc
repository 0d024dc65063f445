#include "lazy/ops/windows.h"

#include "tarry/functions.h"

namespace tarry::lazy {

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
  }
}

Pooling Pooling::along(size_t axis, const Tensor& x) const {
  Pooling part = *this;
  for (size_t other = 0; other < window_.size(); ++other) {
    if (other == axis) continue;
    part.window_[other] = part.stride_[other] = 1;
    part.padding_[other] = 0;
    part.places_[other] = x.sizes()[other + 2];
  }
  return part;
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
