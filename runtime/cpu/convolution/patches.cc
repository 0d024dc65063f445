#include "runtime/cpu/convolution/patches.h"

#include <algorithm>
#include <utility>

#include <llvm/ADT/STLExtras.h>
#include <llvm/Support/MathExtras.h>

#include "runtime/cpu/gemm/avx2.h"
#include "runtime/cpu/gemm/tiles.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

namespace tarry::runtime::cpu {
namespace {

using llvm::divideCeilSigned;
using tiles::kColumns;
using tiles::kLanes;

/// Of a band's planes: under half of L2. A band is larger only so as to have this many places.
constexpr int64_t kBandElements = 48 << 10;
constexpr int64_t kLeastPlaces = 64;
/// Of the planes that are filled together, from a part of the source that stays in L1.
constexpr int64_t kBlockElements = 4 << 10;

/// One plane of some channels.
struct Job {
  /// The first of the rows that are inside the source, and the step to the next.
  const float* from;
  int64_t from_step;
  int64_t from_channel;
  float* plane;
  int64_t plane_channel;
  int64_t channels;
  graph::Span inside;
  int64_t rows;
};

/// The lanes outside the mask are zero, and their memory is not touched.
TARRY_AVX2 inline Vector load(const float* first, const Mask& mask) {
#ifdef __x86_64__
  return _mm256_maskload_ps(first, reinterpret_cast<const __m256i&>(mask));
#else
  Vector lanes = {};
  for (int i = 0; i < kLanes; ++i) lanes[i] = mask[i] != 0 ? first[i] : 0;
  return lanes;
#endif
}

/// The columns from `j` on that one vector holds, in every row. `read` takes them from a row.
template <typename Read>
[[gnu::always_inline]] TARRY_AVX2 inline void copy_stripe(Job job, int64_t width, int64_t j,
                                                          Read read) {
  for (; job.channels-- > 0; job.from += job.from_channel, job.plane += job.plane_channel) {
    const float* from = job.from;
    float* const end = job.plane + job.inside.end * width + j;
    for (float* to = job.plane + job.inside.begin * width + j; to < end; to += width) {
      vector_at(to) = read(from);
      from += job.from_step;
    }
  }
}

/// In whole vectors, which may reach beyond the end.
TARRY_AVX2 inline void clear(const Job& job, graph::Span elements) {
  for (int64_t i = elements.begin; i < elements.end; i += kLanes) {
    for (int64_t channel = 0; channel < job.channels; ++channel)
      vector_at(job.plane + channel * job.plane_channel + i) = Vector{};
  }
}

TARRY_AVX2 void fill(const Job& job, int64_t left, const Slide& across) {
  const int64_t width = across.places;
  const int64_t step = across.step;
  const int64_t extent = across.extent;
  // The masks count columns from `left`, since a column's own number need not fit in a lane.
  const auto begin = static_cast<int32_t>(std::clamp<int64_t>(-left, 0, INT32_MAX));
  const auto end = static_cast<int32_t>(std::clamp<int64_t>(extent - left, 0, INT32_MAX));
  clear(job, {.end = job.inside.begin * width});
  // From right to left, since a row's last vector spills over into the next row.
  for (int64_t j = (width - 1) / kLanes * kLanes; j >= 0; j -= kLanes) {
    const int64_t first = left + j * step;
    const Mask columns = Mask{0, 1, 2, 3, 4, 5, 6, 7} + static_cast<int32_t>(j * step);
    const Mask low = (columns >= begin) & (columns < end);
    const Mask high = (columns + 8 >= begin) & (columns + 8 < end);
    if (step == 1) {
      copy_stripe(job, width, j,
                  [=](const float* row) TARRY_AVX2 { return load(row + first, low); });
    } else if (step == 2) {
      copy_stripe(job, width, j, [=](const float* row) TARRY_AVX2 {
        return __builtin_shufflevector(load(row + first, low), load(row + first + kLanes, high), 0,
                                       2, 4, 6, 8, 10, 12, 14);
      });
    } else {
      copy_stripe(job, width, j, [=](const float* row) TARRY_AVX2 {
        Vector lanes = {};
        for (int64_t i = 0, column = first; i < kLanes && column < extent; ++i, column += step) {
          if (column >= 0) lanes[i] = row[column];
        }
        return lanes;
      });
    }
  }
  clear(job, {.begin = job.inside.end * width, .end = job.rows * width});
}

}  // namespace

Patches::Patches(int64_t channels, Slide down, Slide across, int64_t beside)
    : channels_(channels), down_(std::move(down)), across_(std::move(across)) {
  for (size_t i = 0; i < down_.taps.size(); ++i) {
    for (size_t j = 0; j < across_.taps.size(); ++j) {
      const Plane plane = plane_of(i, j);
      if (!llvm::is_contained(planes_, plane)) planes_.push_back(plane);
      overhang_ = std::max(overhang_, (down_.taps[i] - plane.top) / down_.step);
    }
  }
  const int64_t planes = channels_ * std::ssize(planes_);
  const int64_t fitting = (kBandElements / columns() - planes * overhang_) / (planes + beside);
  const int64_t most = std::max(fitting, divideCeilSigned(kLeastPlaces, columns()));
  set_band(divideCeilSigned(rows(), divideCeilSigned(rows(), most)));
}

Patches::Patches(int64_t channels, Slide down, Slide across, const Patches& other)
    : Patches(channels, std::move(down), std::move(across)) {
  set_band(other.band_);
}

void Patches::set_band(int64_t band) {
  band_ = band;
  // With room for the last vector's spill.
  pitch_ = tiles::spaced((band_ + overhang_) * columns() + kLanes);
}

Patches::Plane Patches::plane_of(size_t tap_down, size_t tap_across) const {
  const int64_t highest = std::ranges::min(down_.taps);
  return {.top = highest + (down_.taps[tap_down] - highest) % down_.step,
          .left = across_.taps[tap_across]};
}

int64_t Patches::elements() const { return channels_ * channel_elements() + 2 * kColumns; }

int32_t Patches::start_of(int64_t channel, size_t tap_down, size_t tap_across) const {
  const Plane plane = plane_of(tap_down, tap_across);
  const int64_t number =
      channel * std::ssize(planes_) + (llvm::find(planes_, plane) - planes_.begin());
  return static_cast<int32_t>(number * pitch_ +
                              (down_.taps[tap_down] - plane.top) / down_.step * columns());
}

std::vector<int32_t> Patches::starts() const {
  std::vector<int32_t> starts;
  for (int64_t channel = 0; channel < channels_; ++channel) {
    for (size_t i = 0; i < down_.taps.size(); ++i) {
      for (size_t j = 0; j < across_.taps.size(); ++j) starts.push_back(start_of(channel, i, j));
    }
  }
  return starts;
}

int64_t Patches::gather(const float* source, int64_t band, float* planes) const {
  const int64_t rows = std::min(band_, down_.places - band * band_);
  const int64_t area = down_.extent * across_.extent;
  const int64_t each = std::max<int64_t>(kBlockElements / channel_elements(), 1);
  for (int64_t channel = 0; channel < channels_; channel += each) {
    for (const auto [number, plane] : llvm::enumerate(planes_)) {
      const int64_t top = plane.top + band * band_ * down_.step;
      const auto rows_above = [&](int64_t row) {
        return std::clamp<int64_t>(divideCeilSigned(row - top, down_.step), 0, rows + overhang_);
      };
      const graph::Span inside{.begin = rows_above(0), .end = rows_above(down_.extent)};
      fill({.from = source + channel * area + (top + inside.begin * down_.step) * across_.extent,
            .from_step = down_.step * across_.extent,
            .from_channel = area,
            .plane = planes + channel * channel_elements() + number * pitch_,
            .plane_channel = channel_elements(),
            .channels = std::min(each, channels_ - channel),
            .inside = inside,
            .rows = rows + overhang_},
           plane.left, across_);
    }
  }
  return rows * columns();
}

}  // namespace tarry::runtime::cpu
