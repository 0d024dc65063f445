// Winograd's F(2x2, 3x3), as Lavin and Gray apply it. Along one axis, two outputs y come from four
// elements d of the image and three taps g by way of four *points*:
//
//   point   of the image   of the taps          of the outputs
//   0       d0 - d2        g0                   y0                  y0 = m0 + m1 + m2
//   1       d1 + d2        (g0 + g1 + g2) / 2   y0 + y1             y1 = m1 - m2 - m3
//   2       d2 - d1        (g0 - g1 + g2) / 2   y0 - y1
//   3       d1 - d3        g2                   -y1                 m = image's x taps'
//
// Over two axes, a *square* of 2 by 2 outputs has 16 points, and the sum over channels is a matrix
// product at each. The taps' gradient multiplies the image's points by the outputs' instead. Every
// factor is a power of two and the sums are a ninth as long, so it is about as exact as the
// definition.

#include "runtime/cpu/convolution/winograd_convolver.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>
#include <cstdlib>
#include <span>
#include <utility>
#include <vector>

#include "runtime/cpu/gemm/avx2.h"

namespace tarry::runtime::cpu {
namespace {

using graph::Convolution;
using tiles::kColumns;
using tiles::kLanes;
using tiles::padded;
using tiles::spaced;

constexpr int64_t kPoints = 16;
constexpr int64_t kTaps = 9;
constexpr int64_t kCorners = 4;

template <size_t count>
using Line = std::array<Vector, count>;

TARRY_AVX2 inline Line<4> points_of_image(const Line<4>& d) {
  return {d[0] - d[2], d[1] + d[2], d[2] - d[1], d[1] - d[3]};
}
TARRY_AVX2 inline Line<4> points_of_taps(const Line<3>& g) {
  return {g[0], (g[0] + g[2] + g[1]) / 2, (g[0] + g[2] - g[1]) / 2, g[2]};
}
TARRY_AVX2 inline Line<4> points_of_outputs(const Line<2>& y) {
  return {y[0], y[0] + y[1], y[0] - y[1], -y[1]};
}
TARRY_AVX2 inline Line<2> outputs_of(const Line<4>& m) {
  return {m[0] + m[1] + m[2], m[1] - m[2] - m[3]};
}
TARRY_AVX2 inline Line<3> taps_of(const Line<4>& m) {
  return {m[0] + (m[1] + m[2]) / 2, (m[1] - m[2]) / 2, (m[1] + m[2]) / 2 + m[3]};
}

/// Applies `along` to both axes. `from(i)` and `to(i)` give addresses, in row-major order.
template <size_t before, size_t after, typename From, typename To>
[[gnu::always_inline]] TARRY_AVX2 inline void transform(Line<after> (&along)(const Line<before>&),
                                                        From from, To to) {
  std::array<Line<before>, after> columns;
#pragma GCC unroll 4
  for (size_t i = 0; i < before; ++i) {
    Line<before> row;
#pragma GCC unroll 4
    for (size_t j = 0; j < before; ++j) row[j] = vector_at(from(i * before + j));
    const Line<after> changed = along(row);
#pragma GCC unroll 4
    for (size_t j = 0; j < after; ++j) columns[j][i] = changed[j];
  }
#pragma GCC unroll 4
  for (size_t j = 0; j < after; ++j) {
    const Line<after> changed = along(columns[j]);
#pragma GCC unroll 4
    for (size_t i = 0; i < after; ++i) vector_at(to(i * after + j)) = changed[i];
  }
}

/// For `count` lanes, in whole vectors, of arrays that are evenly spaced.
template <auto& along>
TARRY_AVX2 void transform_all(const float* from, int64_t from_step, float* to, int64_t to_step,
                              int64_t count) {
  for (const float* end = from + count; from < end; from += kLanes, to += kLanes) {
    transform(
        along, [=](size_t i) { return from + i * from_step; },
        [=](size_t i) { return to + i * to_step; });
  }
}

/// From the patches of some squares, to a matrix for each point that has a row for each channel.
TARRY_AVX2 void transform_image(const float* planes, std::span<const int32_t> starts,
                                int64_t squares, float* points, int64_t point_step) {
  for (; !starts.empty(); starts = starts.subspan(kPoints)) {
    for (int64_t j = 0; j < squares; j += kLanes, points += kLanes) {
      transform(
          points_of_image, [=](size_t i) { return planes + j + starts[i]; },
          [=](size_t i) { return points + i * point_step; });
    }
  }
}

/// What the squares of `extent` outputs meet of a source that is padded by so much.
Slide squares_over(int64_t source, int64_t extent, int64_t padding, int64_t taps) {
  Slide slide{.extent = source, .places = (extent + 1) / 2, .step = 2};
  for (int64_t tap = 0; tap < taps; ++tap) slide.taps.push_back(tap - padding);
  return slide;
}

Patches patches_of(const ConvolutionShape& s) {
  return {s.channels, squares_over(s.down.image, s.down.output, s.down.padding, 4),
          squares_over(s.across.image, s.across.output, s.across.padding, 4), kCorners * s.filters};
}

/// Alternates two rows, for `count` elements in all. It sets a lane of `non_finite` if one of them
/// is not finite, which costs far less here than in a pass of its own.
TARRY_AVX2 inline void interleave(const float* even, const float* odd, float* to, int64_t count,
                                  Mask& non_finite) {
  int64_t j = 0;
  for (; j + kLanes <= count; j += kLanes) {
    const Vector lanes = __builtin_shufflevector(*reinterpret_cast<const Half*>(even + j / 2),
                                                 *reinterpret_cast<const Half*>(odd + j / 2), 0, 4,
                                                 1, 5, 2, 6, 3, 7);
    vector_at(to + j) = lanes;
    non_finite |= lanes * 0 != 0;
  }
#pragma clang loop vectorize(disable) unroll(disable)
  for (; j < count; ++j) {
    to[j] = (j % 2 == 0 ? even : odd)[j / 2];
    if (!std::isfinite(to[j])) non_finite = ~Mask{};
  }
}

/// The output; or the image, which is the output of the weight turned over and around.
class Result final : public BandedConvolver {
 public:
  Result(int threads, const Convolution& form, const ConvolutionShape& shape)
      : BandedConvolver(threads, form, shape, patches_of(shape)),
        turned_(form.computed == Convolution::kImage),
        starts_(patches_.starts()) {
    weight_step_ = spaced(shape.filters * shape.channels);
    common_elements_ = shape.groups * group_step();
    scratch_elements_ =
        kPoints * (spaced(shape.channels * kBlock) + spaced(shape.filters * kBlock)) +
        kCorners * shape.filters * padded(band_places());
  }

 private:
  bool convolve(const float* first, const float* second, float* result, std::byte* workspace,
                ThreadPool& pool) const override {
    auto* const weights = reinterpret_cast<float*>(workspace);
    transform_weight(turned_ ? first : second, weights, pool);
    const int64_t filters = shape_.filters;
    const int64_t pitch = padded(band_places());
    std::atomic<bool> finite = true;
    for_each_band(turned_ ? second : first, workspace, pool, [&](const Band& band) {
      float* const corners = band.scratch;
      for (int64_t j = 0; j < band.places; j += kBlock) {
        multiply(weights + band.group * group_step(), band.planes + j,
                 padded(std::min(kBlock, band.places - j)), corners + j,
                 corners + kCorners * filters * pitch);
      }
      if (!write(corners, band, result + band.matrix * filters * shape_.places())) finite = false;
    });
    return finite;
  }

  /// The squares whose points are kept at once.
  static constexpr int64_t kBlock = 32;

  int64_t group_step() const { return (kPoints + kTaps) * weight_step_; }

  /// Gives each group a matrix for each point, and after those has one for each tap.
  void transform_weight(const float* weight, float* weights, ThreadPool& pool) const {
    const int64_t count = shape_.filters * shape_.channels;
    const int64_t vectors = padded(count) / kLanes;
    pool.share(shape_.groups * vectors, threads_, [&](int64_t begin, int64_t end, int) {
      for (int64_t piece = begin; piece < end; ++piece) {
        const auto [group, vector] = std::div(piece, vectors);
        float* const points = weights + group * group_step() + vector * kLanes;
        float* const taps = points + kPoints * weight_step_;
        for (int64_t lane = 0; lane < kLanes; ++lane) {
          const int64_t i = std::min(vector * kLanes + lane, count - 1);
          const int64_t pair =
              turned_ ? i % shape_.channels * shape_.filters + i / shape_.channels : i;
          for (int64_t tap = 0; tap < kTaps; ++tap)
            taps[(turned_ ? kTaps - 1 - tap : tap) * weight_step_ + lane] =
                weight[(group * count + pair) * kTaps + tap];
        }
        transform_all<points_of_taps>(taps, weight_step_, points, weight_step_, kLanes);
      }
    });
  }

  /// Leaves each filter with a row for each corner of the squares.
  void multiply(const float* weights, const float* planes, int64_t squares, float* corners,
                float* scratch) const {
    const int64_t image_step = spaced(shape_.channels * kBlock);
    const int64_t sums_step = spaced(shape_.filters * kBlock);
    float* const sums = scratch + kPoints * image_step;
    transform_image(planes, starts_, squares, scratch, image_step);
    for (int64_t point = 0; point < kPoints; ++point) {
      tiles::multiply_all({.lhs = {weights + point * weight_step_, {.leading = shape_.channels}},
                           .rhs = scratch + point * image_step,
                           .rhs_step = squares,
                           .panel_step = kColumns,
                           .result = sums + point * sums_step,
                           .result_step = squares,
                           .rows = shape_.filters,
                           .tiles = squares / kColumns,
                           .depth = shape_.channels});
    }
    const int64_t pitch = padded(band_places());
    for (int64_t filter = 0; filter < shape_.filters; ++filter) {
      transform_all<outputs_of>(sums + filter * squares, sums_step,
                                corners + kCorners * filter * pitch, pitch, squares);
    }
  }

  /// Returns whether all that it wrote is finite.
  TARRY_AVX2 bool write(const float* corners, const Band& band, float* result) const {
    const int64_t pitch = padded(band_places());
    const int64_t width = shape_.across.output;
    const int64_t columns = patches_.columns();
    const int64_t top = 2 * band.number * patches_.band();
    const int64_t rows = std::min(2 * patches_.band(), shape_.down.output - top);
    Mask non_finite = {};
    for (int64_t filter = 0; filter < shape_.filters; ++filter, corners += kCorners * pitch) {
      float* to = result + filter * shape_.places() + top * width;
      for (int64_t row = 0; row < rows; ++row, to += width) {
        const float* even = corners + (row & 1) * 2 * pitch + (row >> 1) * columns;
        interleave(even, even + pitch, to, width, non_finite);
      }
    }
    return __builtin_reduce_or(non_finite) == 0;
  }

  bool turned_;
  std::vector<int32_t> starts_;
  int64_t weight_step_ = 0;
};

class Weight final : public BandedConvolver {
 public:
  Weight(int threads, const Convolution& form, const ConvolutionShape& s)
      : BandedConvolver(threads, form, s, patches_of(s)),
        outputs_(s.filters, squares_over(s.down.output, s.down.output, 0, 2),
                 squares_over(s.across.output, s.across.output, 0, 2), patches_),
        starts_(patches_.starts()),
        block_(std::min<int64_t>(padded(band_places()), 64)),
        pitch_(padded(s.filters)),
        sums_step_(spaced(s.channels * pitch_)) {
    plan_sums(kPoints * sums_step_);
    scratch_elements_ = outputs_.elements() + kPoints * spaced(s.channels * block_) +
                        (kPoints + kCorners) * spaced(block_ * pitch_);
  }

 private:
  bool convolve(const float* image, const float* output, float* weight, std::byte* workspace,
                ThreadPool& pool) const override {
    const float* const totals =
        sum_bands(image, workspace, pool, [&](const Band& band, float* sums) {
          outputs_.gather(output + band.matrix * outputs_.source_elements(), band.number,
                          band.scratch);
          for (int64_t j = 0; j < band.places; j += block_) {
            add(band.planes + j, band.scratch + j, std::min(block_, band.places - j), sums,
                band.scratch + outputs_.elements());
          }
        });
    pool.share(shape_.groups * shape_.channels, threads_, [&](int64_t begin, int64_t end, int) {
      for (int64_t piece = begin; piece < end; ++piece) {
        const auto [group, channel] = std::div(piece, shape_.channels);
        write(totals + group * kPoints * sums_step_ + channel * pitch_,
              weight + (group * shape_.filters * shape_.channels + channel) * kTaps);
      }
    });
    return is_finite(weight, pool);
  }

  void add(const float* planes, const float* outputs, int64_t squares, float* sums,
           float* scratch) const {
    const int64_t image_step = spaced(shape_.channels * block_);
    const int64_t output_step = spaced(block_ * pitch_);
    float* const corners = scratch + kPoints * image_step;
    float* const panels = corners + kCorners * output_step;
    transform_image(planes, starts_, padded(squares), scratch, image_step);
    const int64_t filter_step = outputs_.channel_elements();
    for (int64_t corner = 0; corner < kCorners; ++corner) {
      tiles::pack_panels({outputs + outputs_.start_of(0, corner / 2, corner % 2),
                          {.transposed = true, .leading = filter_step}},
                         squares, shape_.filters, corners + corner * output_step, kColumns);
    }
    transform_all<points_of_outputs>(corners, output_step, panels, output_step, squares * pitch_);
    for (int64_t point = 0; point < kPoints; ++point) {
      tiles::multiply_all({.lhs = {scratch + point * image_step, {.leading = padded(squares)}},
                           .rhs = panels + point * output_step,
                           .rhs_step = kColumns,
                           .panel_step = squares * kColumns,
                           .result = sums + point * sums_step_,
                           .result_step = pitch_,
                           .rows = shape_.channels,
                           .tiles = pitch_ / kColumns,
                           .depth = squares,
                           .adds = true});
    }
  }

  /// Of one channel, for every filter.
  void write(const float* totals, float* weight) const {
    std::array<float, kTaps * kLanes> taps;
    for (int64_t first = 0; first < shape_.filters; first += kLanes) {
      transform_all<taps_of>(totals + first, sums_step_, taps.data(), kLanes, kLanes);
      tiles::copy({taps.data(), {.transposed = true, .leading = kLanes}},
                  std::min(kLanes, shape_.filters - first), kTaps,
                  weight + first * shape_.channels * kTaps, shape_.channels * kTaps);
    }
  }

  Patches outputs_;
  std::vector<int32_t> starts_;
  /// The squares whose points are kept at once.
  int64_t block_;
  /// Of a point's sums, which have a row for each channel and a column for each filter.
  int64_t pitch_;
  int64_t sums_step_;
};

ConvolutionShape turned(ConvolutionShape shape) {
  std::swap(shape.channels, shape.filters);
  for (ConvolutionAxis* axis : {&shape.down, &shape.across}) {
    std::swap(axis->image, axis->output);
    axis->padding = 2 - axis->padding;
  }
  return shape;
}

}  // namespace

std::unique_ptr<BandedConvolver> make_winograd_convolver(int threads, const Convolution& form) {
  const ConvolutionShape shape(form);
  if (form.computed == Convolution::kWeight) return std::make_unique<Weight>(threads, form, shape);
  return std::make_unique<Result>(threads, form,
                                  form.computed == Convolution::kImage ? turned(shape) : shape);
}

}  // namespace tarry::runtime::cpu
