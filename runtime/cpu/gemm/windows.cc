#include "runtime/cpu/gemm/windows.h"

#include <algorithm>
#include <cstring>
#include <ranges>

#include "runtime/cpu/workspace.h"

namespace tarry::runtime::cpu {
namespace {

/// `count` runs of `bytes`, from `from_step` apart to `to_step` apart.
struct Runs {
  std::byte* to;
  int64_t to_step;
  const std::byte* from;
  int64_t from_step;
  int64_t count;
  int64_t bytes;

  /// In two moves that overlap, if each run has between that many bytes and twice as many.
  template <int64_t kHalf>
  bool copy_short() const {
    if (bytes < kHalf || bytes > 2 * kHalf) return false;
    const Runs own = *this;
    for (int64_t i = 0; i < own.count; ++i) {
      for (const int64_t at : {int64_t{0}, own.bytes - kHalf})
        std::memcpy(own.to + i * own.to_step + at, own.from + i * own.from_step + at, kHalf);
    }
    return true;
  }

  /// A first layer, or one of small groups, has runs that a call of memcpy would take longer over.
  void copy() const {
    if (copy_short<32>() || copy_short<16>() || copy_short<8>() || copy_short<4>() ||
        copy_short<2>())
      return;
    for (int64_t i = 0; i < count; ++i) std::memcpy(to + i * to_step, from + i * from_step, bytes);
  }
};

/// Gathers the elements `wanted` of a run of taps, for `count` places from the pixel `x` on.
void gather_along(const Windows::Axis& across, int64_t channels, const std::byte* line,
                  int64_t element_bytes, int64_t x, int64_t count, graph::Span wanted,
                  std::byte* to, int64_t pitch) {
  const auto inside_at = [&](int64_t place) {
    const int64_t pixel = x + place * across.stride;
    return graph::Span{std::max(wanted.begin, -pixel * channels),
                       std::min(wanted.end, (across.extent - pixel) * channels)};
  };
  const auto copy = [&](int64_t place, int64_t places, graph::Span part) {
    Runs{to + place * pitch + (part.begin - wanted.begin) * element_bytes,
         pitch,
         line + ((x + place * across.stride) * across.step + part.begin) * element_bytes,
         across.stride * across.step * element_bytes,
         places,
         length_of(part) * element_bytes}
        .copy();
  };
  const auto does_edge = [&](int64_t place) {
    const graph::Span part = line != nullptr ? inside_at(place) : graph::Span();
    if (length_of(part) == length_of(wanted)) return false;
    std::memset(to + place * pitch, 0, length_of(wanted) * element_bytes);
    if (length_of(part) > 0) copy(place, 1, part);
    return true;
  };
  int64_t first = 0;
  while (first < count && does_edge(first)) ++first;
  while (first < count && does_edge(count - 1)) --count;
  if (first < count) copy(first, count - first, wanted);
}

}  // namespace

graph::Layout Windows::corners() const {
  graph::Layout layout{.sizes = samples, .strides = sample_step};
  for (const Axis& axis : axes) {
    layout.sizes.push_back(axis.places);
    layout.strides.push_back(axis.stride * axis.step);
    layout.offset += axis.first * axis.step;
  }
  return layout;
}

graph::Layout Windows::window() const {
  graph::Layout layout;
  for (const Axis& axis : axes) {
    layout.sizes.push_back(axis.taps);
    layout.strides.push_back(axis.dilation * axis.step);
  }
  layout.sizes.push_back(channels);
  layout.strides.push_back(1);
  return layout;
}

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
                     graph::Span columns, std::byte* to, int64_t pitch, int64_t panel_step) const {
  const int64_t panel_columns = panel_step == 0 ? length_of(columns) : pitch / element_bytes;
  const auto& [deep, down, across] = axes;
  const int64_t together = adjacent_taps();
  const int64_t run = together * channels;
  const int64_t first_tap = columns.begin / run * together;
  const std::array first = {first_tap / across.taps / down.taps,
                            first_tap / across.taps % down.taps, first_tap % across.taps,
                            columns.begin % run};

  for (int64_t row = rows.begin; row < rows.end;) {
    const int64_t line = row / across.places;
    const int64_t place = row % across.places;
    const int64_t count = std::min(across.places - place, rows.end - row);
    const int64_t plane = line / down.places;
    const int64_t sample = plane / deep.places;
    auto [tap_z, tap_y, tap_x, skipped] = first;
    std::byte* panel = to + (row - rows.begin) * pitch;
    for (int64_t left = length_of(columns), filled = 0; left > 0;) {
      const int64_t z = deep.met_by(plane - sample * deep.places, tap_z);
      const int64_t y = down.met_by(line - plane * down.places, tap_y);
      const graph::Span wanted{skipped,
                               std::min(run, skipped + std::min(left, panel_columns - filled))};
      const std::byte* const pixels =
          deep.holds(z) && down.holds(y)
              ? image + (sample * sample_step + z * deep.step + y * down.step) * element_bytes
              : nullptr;
      gather_along(across, channels, pixels, element_bytes, across.met_by(place, tap_x), count,
                   wanted, panel + filled * element_bytes, pitch);
      left -= length_of(wanted);
      filled += length_of(wanted);
      if (filled == panel_columns) {
        panel += panel_step;
        filled = 0;
      }
      skipped = wanted.end == run ? 0 : wanted.end;
      if (skipped > 0) continue;
      tap_x += together;
      if (tap_x < across.taps) continue;
      tap_x = 0;
      if (++tap_y < down.taps) continue;
      tap_y = 0;
      ++tap_z;
    }
    row += count;
  }
}

}  // namespace tarry::runtime::cpu
