// Winograd's F(2x2, 3x3), as Lavin and Gray apply it. Along one axis, two outputs y come from four
// elements d of the image and three taps g by way of four *points*:
//
//   point   of the image   of the taps          of the outputs
//   0       d0 - d2        g0                   y0                  y0 = m0 + m1 + m2
//   1       d1 + d2        (g0 + g1 + g2) / 2   y0 + y1             y1 = m1 - m2 - m3
//   2       d2 - d1        (g0 - g1 + g2) / 2   y0 - y1
//   3       d1 - d3        g2                   -y1                 m = image's x taps'
//
// Over two axes, a *square* of 2 by 2 outputs has 16 points, and the sum over channels is a matmul
// at each. The taps' gradient multiplies the image's points by the outputs' instead. Every factor
// is a power of two and the sums are a ninth as long, so it is about as exact as the definition.
//
// A thread takes a *chunk* of squares through all of that while it is in its cache.

#include <array>
#include <atomic>
#include <cmath>
#include <cstring>

#include "runtime/cpu/convolution/non_finite.h"
#include "runtime/cpu/convolution/plans.h"
#include "runtime/cpu/workspace.h"

namespace tarry::runtime::cpu {
namespace {

using graph::Convolution;
using graph::Span;
using microkernels::Winograd;

constexpr int64_t kPoints = Winograd::kPoints;
constexpr int64_t kFloatBytes = sizeof(float);
/// Of a chunk's points.
constexpr int64_t kChunkBytes = 384 << 10;
/// With fewer squares in a chunk, packing the taps' points would cost too much.
constexpr int64_t kLeastChunk = 96;
/// Within these bounds a matmul's sums have one order, whatever chunks the threads make. A wide
/// weight also needs its chunks, which have kLeastChunk squares at most, to count as few rows.
constexpr int64_t kLeastSharedChunk = 36;
constexpr int64_t kMostChannels = 1024;
/// For a weight's gradient the chunks come in *parts*, each with sums of its own.
constexpr int64_t kMostParts = 8;
/// A weight with more pairs of channel and filter has one part, and the threads share each chunk.
constexpr int64_t kMostPairsInPart = 128 * 128;
constexpr int64_t kMostSharedChunk = 512;
/// Its points partly cancel, so their sums must be more exact than its own would.
constexpr int64_t kLongestChain = 32;

/// For each point, a row of channels for each of some squares or filters.
struct Points {
  Points(int64_t rows, int64_t channels)
      : rows(rows),
        channels(channels),
        row_step(rounded_up(channels * kFloatBytes, kLineBytes)),
        point_step(pitch_for(rows * row_step)) {}

  int64_t bytes() const { return kPoints * point_step; }
  Matrices matrices(bool along_depth) const {
    return {.batch = {.sizes = kPoints, .strides = point_step / kFloatBytes},
            .runs = {.sizes = rows, .strides = row_step / kFloatBytes},
            .along_depth = along_depth};
  }

  int64_t rows;
  int64_t channels;
  int64_t row_step;
  int64_t point_step;
};

/// The squares of pixels that one transform reads or writes.
template <int64_t kSide>
struct Squares {
  int64_t sample_step;
  /// Their places are the squares.
  Windows::Axis down;
  Windows::Axis across;
  int64_t offset = 0;

  /// `outside` stands for each pixel of padding, and for those of the squares from `count` on.
  void locate(const std::byte* tensor, Span squares, int64_t count, const std::byte* outside,
              const std::byte** pixels) const {
    std::array<int64_t, kSide * kSide> steps;
    for (int64_t i = 0; i < kSide * kSide; ++i)
      steps[i] = (i / kSide * down.step + i % kSide * across.step) * kFloatBytes;
    int64_t column = squares.begin % across.places;
    int64_t row = squares.begin / across.places % down.places;
    int64_t sample = squares.begin / across.places / down.places;
    for (int64_t square = squares.begin; square < squares.end; ++square) {
      const int64_t top = down.met_by(row, 0);
      const int64_t left = across.met_by(column, 0);
      const int64_t corner =
          (offset + sample * sample_step + top * down.step + left * across.step) * kFloatBytes;
      if (square < count && top >= 0 && left >= 0 && top + kSide <= down.extent &&
          left + kSide <= across.extent) {
        for (const int64_t step : steps) *pixels++ = tensor + corner + step;
      } else {
        for (int64_t i = 0; i < kSide * kSide; ++i) {
          const bool is_inside =
              square < count && down.holds(top + i / kSide) && across.holds(left + i % kSide);
          *pixels++ = is_inside ? tensor + corner + steps[i] : outside;
        }
      }
      if (++column < across.places) continue;
      column = 0;
      if (++row < down.places) continue;
      row = 0;
      ++sample;
    }
  }
};

int64_t square_count(const Windows& windows) {
  return windows.samples * count_of(windows.axes[1].places, 2) *
         count_of(windows.axes[2].places, 2);
}

class WinogradPlan final : public Plan {
 public:
  WinogradPlan(MicrokernelLibrary& library, const ConvolutionShape& shape, const Sweep& sweep,
               int threads)
      : shape_(shape),
        threads_(threads),
        sums_taps_(shape.form.computed == Convolution::kWeight),
        shares_chunks_(sums_taps_ && shape.channels * shape.filters > kMostPairsInPart),
        count_(square_count(sweep.windows)),
        chunk_(shares_chunks_ ? even_block(count_, kMostSharedChunk)
                              : chunk_for(shape, count_, sums_taps_ ? 1 : threads)),
        chunks_in_part_(
            sums_taps_ ? count_of(count_of(count_, chunk_), shares_chunks_ ? 1 : kMostParts) : 1),
        parts_(count_of(count_, chunk_ * chunks_in_part_)),
        source_points_(chunk_, sweep.windows.channels),
        place_points_(chunk_,
                      shape.form.computed == Convolution::kImage ? shape.channels : shape.filters),
        tap_points_(shape.filters, shape.channels),
        from_source_(library.get(Winograd{Winograd::kImage, /*to_points=*/true})),
        of_places_(library.get(Winograd{Winograd::kOutputs, /*to_points=*/sums_taps_})),
        of_taps_(library.get(Winograd{Winograd::kTaps, /*to_points=*/!sums_taps_})),
        add_(sums_taps_ ? library.get(microkernels::Epilogue{.accumulates = true})
                        : Linked<microkernels::Epilogue>()),
        gemm_(plan_gemm(library, contraction(), threads_in_chunk())) {
    const auto in_twos = [&](size_t axis, Windows::Axis window) {
      window.places = count_of(sweep.windows.axes[axis].places, 2);
      window.stride = 2;
      return window;
    };
    const auto along = [&](const graph::Layout& layout, size_t axis) {
      return Windows::Axis{.extent = layout.sizes[axis], .step = layout.strides[axis]};
    };
    source_ = {sweep.windows.sample_step, in_twos(1, sweep.windows.axes[1]),
               in_twos(2, sweep.windows.axes[2])};
    places_ = {sweep.places.strides[0], in_twos(1, along(sweep.places, 2)),
               in_twos(2, along(sweep.places, 3))};
    taps_ = {shape.taps * shape.channels, along(sweep.taps, 1), along(sweep.taps, 2),
             sweep.taps.offset};

    shared_.add((sums_taps_ ? parts_ : 1) * tap_points_.bytes());
    zeros_ = shared_.add(pixel_bytes());
    own_.add(source_points_.bytes());
    own_places_ = own_.add(place_points_.bytes());
    own_outside_ = own_.add(pixel_bytes());
    own_gemm_ = own_.add(gemm_->workspace_bytes());
  }

  int64_t workspace_bytes() const override {
    return shared_.bytes() + threads_ / threads_in_chunk() * own_.bytes();
  }

  void run(const Tensors& tensors, std::byte* workspace, ThreadPool& pool) const override {
    const std::byte* const zeros =
        static_cast<std::byte*>(std::memset(workspace + zeros_, 0, pixel_bytes()));
    std::atomic<bool> is_finite = true;
    const auto transform_taps = [&](int64_t begin, int64_t end, int) {
      for (int64_t point = 0; sums_taps_ && point < kPoints; ++point)
        add_parts(workspace + point * tap_points_.point_step, {begin, end});
      if (!transform(of_taps_, taps_, sums_taps_ ? tensors.result : tensors.second, {begin, end},
                     shape_.filters, tap_points_, workspace + begin * tap_points_.row_step, zeros,
                     zeros))
        is_finite = false;
    };

    if (!sums_taps_) pool.share(shape_.filters, threads_, transform_taps);
    pool.share(parts_, threads_, [&](int64_t begin, int64_t end, int worker) {
      std::byte* const own = workspace + shared_.bytes() + worker * own_.bytes();
      std::byte* const places = own + own_places_;
      for (int64_t chunk = begin * chunks_in_part_;
           chunk < end * chunks_in_part_ && chunk * chunk_ < count_; ++chunk) {
        const Span squares{chunk * chunk_, (chunk + 1) * chunk_};
        const auto to_points = [&](Linked<Winograd> kernel, const auto& pixels,
                                   const std::byte* tensor, const Points& points,
                                   std::byte* first) {
          pool.share(chunk_, threads_in_chunk(), [&](int64_t from, int64_t to, int) {
            transform(kernel, pixels, tensor, {squares.begin + from, squares.begin + to}, count_,
                      points, first + from * points.row_step, zeros, zeros);
          });
        };
        to_points(from_source_, source_, tensors.first, source_points_, own);
        if (sums_taps_) {
          std::byte* const sums = workspace + chunk / chunks_in_part_ * tap_points_.bytes();
          if (chunks_in_part_ > 1 && chunk % chunks_in_part_ == 0)
            std::memset(sums, 0, tap_points_.bytes());
          to_points(of_places_, places_, tensors.second, place_points_, places);
          gemm_->run({places, own, nullptr, sums}, own + own_gemm_, pool);
        } else {
          gemm_->run({own, workspace, nullptr, places}, own + own_gemm_, pool);
          if (!transform(of_places_, places_, tensors.result, squares, count_, place_points_,
                         places, own + own_outside_, shape_.has_bias ? tensors.bias : zeros))
            is_finite = false;
        }
      }
    });
    if (sums_taps_) pool.share(shape_.filters, threads_, transform_taps);
    if (!is_finite) recompute_non_finite(shape_, tensors, threads_, pool);
  }

 private:
  static int64_t chunk_for(const ConvolutionShape& shape, int64_t count, int threads) {
    const int64_t most = std::max(
        kLeastChunk, kChunkBytes / (kPoints * kFloatBytes * (shape.channels + shape.filters)));
    return std::max(count_of(count, rounded_up(count_of(count, most), threads)),
                    std::min(count, kLeastSharedChunk));
  }

  int threads_in_chunk() const { return shares_chunks_ ? threads_ : 1; }
  int64_t pixel_bytes() const { return std::max(source_points_.row_step, place_points_.row_step); }

  Contraction contraction() const {
    if (sums_taps_) {
      return {.lhs = place_points_.matrices(false),
              .rhs = source_points_.matrices(false),
              .result = tap_points_.matrices(true),
              .rows = shape_.filters,
              .columns = shape_.channels,
              .depth = chunk_,
              .accumulates = chunks_in_part_ > 1,
              .longest_chain = kLongestChain};
    }
    return {.lhs = source_points_.matrices(true),
            .rhs = tap_points_.matrices(shape_.form.computed == Convolution::kOutput),
            .result = place_points_.matrices(true),
            .rows = chunk_,
            .columns = place_points_.channels,
            .depth = source_points_.channels};
  }

  /// Returns whether all that it made from points is finite.
  static bool transform(Linked<Winograd> kernel, const auto& pixels, const std::byte* tensor,
                        Span squares, int64_t count, const Points& points, std::byte* first,
                        const std::byte* outside, const std::byte* bias) {
    constexpr int64_t kAtOnce = 16;
    std::array<const std::byte*, kAtOnce * kPoints> table;
    float check = 0;
    for (int64_t square = squares.begin; square < squares.end; square += kAtOnce) {
      const Span some{square, std::min(square + kAtOnce, squares.end)};
      pixels.locate(tensor, some, count, outside, table.data());
      kernel({table.data(), length_of(some), points.channels,
              first + (square - squares.begin) * points.row_step, points.point_step,
              points.row_step, bias, &check});
    }
    return !std::isnan(check);
  }

  void add_parts(std::byte* point, Span filters) const {
    std::byte* const total = point + filters.begin * tap_points_.row_step;
    for (int64_t part = 1; part < parts_; ++part)
      add_({.sums = total + part * tap_points_.bytes(),
            .rows = &total,
            .count = 1,
            .length = length_of(filters) * tap_points_.row_step / kFloatBytes});
  }

  ConvolutionShape shape_;
  int threads_;
  /// Whether it computes the weight.
  bool sums_taps_;
  bool shares_chunks_;
  /// Of the squares: all of them, and those of a chunk.
  int64_t count_;
  int64_t chunk_;
  int64_t chunks_in_part_;
  int64_t parts_;

  Points source_points_;
  Points place_points_;
  Points tap_points_;
  Squares<Winograd::kImage> source_{};
  Squares<Winograd::kOutputs> places_{};
  Squares<Winograd::kTaps> taps_{};
  Linked<Winograd> from_source_;
  Linked<Winograd> of_places_;
  Linked<Winograd> of_taps_;
  Linked<microkernels::Epilogue> add_;
  std::unique_ptr<Plan> gemm_;

  /// The taps' points are first in the one, and the source's in the other.
  Partition shared_;
  Partition own_;
  int64_t zeros_ = 0;
  int64_t own_places_ = 0;
  int64_t own_outside_ = 0;
  int64_t own_gemm_ = 0;
};

}  // namespace

bool pays_for_winograd(const ConvolutionShape& shape) {
  // Each transform must be shared by enough multiplications.
  constexpr int64_t kLeastWidth = 16;
  constexpr int64_t kLeastSquares = 128;
  const Convolution& form = shape.form;
  const Dims ones = {1, 1};
  const Dims& weight = form.sizes[Convolution::kWeight];

  if (shape.operand_dtype != kFloat32 || form.groups > 1 || form.stride != ones ||
      form.dilation != ones || weight[2] != 3 || weight[3] != 3)
    return false;
  return std::min(shape.channels, shape.filters) >= kLeastWidth &&
         std::max(shape.channels, shape.filters) <= kMostChannels &&
         square_count(shape.sweeps().front().windows) >=
             std::max(kLeastSquares, std::max(shape.channels, shape.filters) / 4);
}

std::unique_ptr<Plan> plan_winograd(MicrokernelLibrary& library, const ConvolutionShape& shape,
                                    int threads) {
  return std::make_unique<WinogradPlan>(library, shape, shape.sweeps().front(), threads);
}

}  // namespace tarry::runtime::cpu
