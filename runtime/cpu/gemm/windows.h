#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "graph/layout.h"

namespace tarry::runtime::cpu {

/// A matrix that is not in memory. It has a row for each sample and place of a window that slides
/// over an image, and a column for each tap and channel. Outside the image it is zero.
struct Windows {
  struct Axis {
    int64_t extent = 1;
    /// From one of the image's pixels to the next, in elements.
    int64_t step = 0;
    int64_t places = 1;
    int64_t stride = 1;
    int64_t taps = 1;
    int64_t dilation = 1;
    /// What the first tap meets at the first place.
    int64_t first = 0;

    int64_t met_by(int64_t place, int64_t tap) const {
      return first + place * stride + tap * dilation;
    }
    /// From the first to the last, with the padding.
    int64_t pixels_met() const { return met_by(places - 1, taps - 1) - first + 1; }
    bool holds(int64_t pixel) const { return pixel >= 0 && pixel < extent; }
    bool is_padded() const { return !holds(first) || !holds(met_by(places - 1, taps - 1)); }
  };

  int64_t rows() const { return samples * axes[0].places * axes[1].places * axes[2].places; }
  int64_t taps() const { return axes[0].taps * axes[1].taps * axes[2].taps; }
  int64_t columns() const { return taps() * channels; }
  bool is_padded() const {
    return axes[0].is_padded() || axes[1].is_padded() || axes[2].is_padded();
  }

  /// The taps along the last axis if their pixels are consecutive, and otherwise one.
  int64_t adjacent_taps() const {
    return axes[2].dilation == 1 && axes[2].step == channels ? axes[2].taps : 1;
  }
  /// If it is not padded: the position of each row's first column, and from there of each column.
  graph::Layout corners() const;
  graph::Layout window() const;

  /// Roughly, the positions in the image that some rows meet and that earlier rows have not.
  graph::Span newly_met(graph::Span rows) const;
  /// Writes a block of the matrix to rows that are `pitch` bytes apart. With a `panel_step`, the
  /// columns that do not fit such a row go on in the next panel.
  void gather(const std::byte* image, int64_t element_bytes, graph::Span rows, graph::Span columns,
              std::byte* to, int64_t pitch, int64_t panel_step = 0) const;

  int64_t samples = 1;
  int64_t sample_step = 0;
  /// They are consecutive.
  int64_t channels = 1;
  /// An image of fewer axes has the last ones.
  std::array<Axis, 3> axes;
};

}  // namespace tarry::runtime::cpu
