#include "runtime/cpu/gemm/windows.h"

#include <algorithm>
#include <cstring>
#include <ranges>

#include "runtime/cpu/workspace.h"

namespace tarry::runtime::cpu {
namespace {

/// A network's first layer has runs of a few dozen bytes, which a call of memcpy would take longer
/// over.
void copy_run(std::byte* to, const std::byte* from, size_t bytes) {
  const auto in_two = [&]<size_t kHalf>() {
    if (bytes < kHalf || bytes > 2 * kHalf) return false;
    std::memcpy(to, from, kHalf);
    std::memcpy(to + bytes - kHalf, from + bytes - kHalf, kHalf);
    return true;
  };
  if (!in_two.operator()<32>() && !in_two.operator()<16>() && !in_two.operator()<8>())
    std::memcpy(to, from, bytes);
}

}  // namespace

graph::Span Windows::newly_met(graph::Span rows) const {
  const auto last_met = [&](int64_t row) {
    int64_t position = 0;
    for (const Axis& axis : axes | std::views::reverse) {
      position +=
          std::clamp<int64_t>(axis.met_by(row % axis.places, axis.taps - 1), 0, axis.extent - 1) *
          axis.step;
      row /= axis.places;
    }
    return position + row * sample_step;
  };
  const int64_t begin = last_met(rows.begin);
  return {begin, std::max(begin, last_met(rows.end - 1)) + channels};
}

void Windows::gather(const std::byte* image, int64_t element_bytes, graph::Span rows,
                     graph::Span columns, std::byte* to, int64_t pitch) const {
  // These are copies, which no write to `to` could change.
  const auto [deep, down, across] = axes;
  const int64_t channels = this->channels;
  // The taps along the last axis are copied together if their pixels are consecutive.
  const int64_t together = across.dilation == 1 && across.step == channels ? across.taps : 1;
  const int64_t run = together * channels;

  for (int64_t row = rows.begin; row < rows.end;) {
    const int64_t line = row / across.places;
    const graph::Span places{row % across.places,
                             std::min(across.places, rows.end - line * across.places)};
    const int64_t plane = line / down.places;
    for (int64_t column = columns.begin; column < columns.end;) {
      const int64_t tap = column / run * together;
      const int64_t z = deep.met_by(plane % deep.places, tap / across.taps / down.taps);
      const int64_t y = down.met_by(line % down.places, tap / across.taps % down.taps);
      const bool is_inside = deep.holds(z) && down.holds(y);
      const int64_t start = plane / deep.places * sample_step + z * deep.step + y * down.step;
      const graph::Span wanted{column % run, std::min(run, column % run + columns.end - column)};

      std::byte* out = to + (row - rows.begin) * pitch + (column - columns.begin) * element_bytes;
      int64_t x = across.met_by(places.begin, tap % across.taps);
      for (int64_t i = 0; i < length_of(places); ++i, x += across.stride, out += pitch) {
        const int64_t begin = std::max(wanted.begin, -x * channels);
        const int64_t end = is_inside ? std::min(wanted.end, (across.extent - x) * channels) : 0;
        if (end - begin < length_of(wanted)) std::memset(out, 0, length_of(wanted) * element_bytes);
        if (begin >= end) continue;
        copy_run(out + (begin - wanted.begin) * element_bytes,
                 image + (start + x * across.step + begin) * element_bytes,
                 (end - begin) * element_bytes);
      }
      column += length_of(wanted);
    }
    row += length_of(places);
  }
}

}  // namespace tarry::runtime::cpu
