#pragma once

#include <string_view>

#include "graph/convolution.h"
#include "lazy/recording/tensor_impl.h"

// The arguments that convolution and pooling share.

namespace tarry::lazy {

/// The sizes after the samples and the channels.
inline Dims spatial(const Dims& sizes) { return std::span(sizes.begin() + 2, sizes.end()); }

inline size_t spatial_rank(std::string_view caller, const Tensor& x) {
  const Dims& sizes = impl(x, caller).layout.sizes;
  graph::check_domain(caller, graph::Op::Div, x.dtype());
  if (sizes.size() < 3 || sizes.size() > 5)
    fail("{}: expected [samples, channels] and 1 to 3 more axes, got {}", caller, sizes);
  return sizes.size() - 2;
}

/// One of `values` stands for all of the axes.
inline Dims per_axis(std::string_view caller, std::string_view name, Dims values, size_t rank,
                     int64_t least) {
  graph::check_amounts(caller, name, values, values.size() == 1 ? 1 : rank, least);
  while (values.size() < rank) values.push_back(values[0]);
  return values;
}

/// A window that slides along one axis, with the axis counted from the last.
struct Slide {
  int64_t dim = -1;
  int64_t taps = 1;
  int64_t places = 1;
  int64_t stride = 1;
  int64_t padding = 0;
  int64_t dilation = 1;

  /// One view of every window, with the places before `dim` and the taps along it. It has no
  /// history.
  Tensor windows(const Tensor& x, Scalar outside) const;
};

/// A *tap* is one position in the window. What it meets, over all places of the window, is a
/// strided slice of the padded image. Pooling reduces over the taps.
class Pooling {
 public:
  /// An empty stride is the window's size. With `rounds_up`, a last place may overhang the padding.
  Pooling(std::string_view caller, const Tensor& x, const Dims& window, const Dims& stride,
          const Dims& padding, const Dims& dilation = 1, bool rounds_up = false);

  /// In row-major order, for a tensor whose last axes are those of the image.
  std::vector<Tensor> taps(const Tensor& x, Scalar outside) const;

  /// The elements of the image that lie whole strides apart from one another are a *phase*. Each
  /// tap meets one phase, so the windows that cover a phase are a few shifted slices of all the
  /// places.
  struct Phase {
    /// Its first element, along each axis of the image.
    Dims start;
    /// For each tap that meets it, in the order of the places: the place that covers that element.
    std::vector<Dims> first_places;
  };
  /// Those that some tap meets.
  std::vector<Phase> phases() const;

  const Dims& stride() const { return stride_; }
  int64_t tap_count() const { return graph::numel(window_); }
  /// Its parts along the axes where it does anything, from the last axis back.
  std::vector<Slide> slides() const;

  const Dims& padding() const { return padding_; }
  /// The same places, for an image that has its padding in it.
  Pooling over_padded() const;

 private:
  Dims window_;
  Dims stride_;
  Dims padding_;
  Dims dilation_;
  Dims places_;
};

}  // namespace tarry::lazy
