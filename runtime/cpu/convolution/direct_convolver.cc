// Each part is a matmul with Patches:
//
//   output  [filters, places]           = weight  [filters, channels x taps]  patches of the image
//   image   [channels, places]          = weight' [channels, filters x taps]  patches of the output
//   weight' [channels x taps, filters] += patches of the image  output' [places, filters]
//
// Under a stride, the image's elements fall in *phases* by their remainders, and each phase is met
// by taps of its own.

#include "runtime/cpu/convolution/direct_convolver.h"

#include <algorithm>
#include <cstdlib>
#include <span>
#include <vector>

namespace tarry::runtime::cpu {
namespace {

using graph::Convolution;
using tiles::kColumns;

/// `rows` rows of a weight by the listed rows of the patches, into rows that are `pitch` apart.
/// `edge` has room for one tile's width of each.
void multiply(tiles::Matrix weight, int64_t rows, const float* planes,
              std::span<const int32_t> starts, int64_t places, float* result, int64_t pitch,
              float* edge) {
  tiles::Strip all{.lhs = weight,
                   .rhs = planes,
                   .panel_step = kColumns,
                   .result = result,
                   .result_step = pitch,
                   .rows = rows,
                   .tiles = places / kColumns,
                   .depth = std::ssize(starts),
                   .rhs_starts = starts.data()};
  tiles::multiply_all(all);
  const int64_t whole = all.tiles * kColumns;
  if (whole == places) return;
  all.rhs += whole;
  all.result = edge;
  all.result_step = kColumns;
  all.tiles = 1;
  tiles::multiply_all(all);
  tiles::copy({edge, {.leading = kColumns}}, rows, places - whole, result + whole, pitch);
}

class Output final : public BandedConvolver {
 public:
  Output(int threads, const Convolution& form, const ConvolutionShape& shape)
      : BandedConvolver(threads, form, shape, shape.patches_of_image()),
        starts_(patches_.starts()) {
    scratch_elements_ = shape.filters * kColumns;
  }

 private:
  bool convolve(const float* image, const float* weight, float* output, std::byte* workspace,
                ThreadPool& pool) const override {
    const int64_t depth = std::ssize(starts_);
    const int64_t filters = shape_.filters;
    for_each_band(image, workspace, pool, [&](const Band& band) {
      multiply({weight + band.group * filters * depth, {.leading = depth}}, filters, band.planes,
               starts_, band.places,
               output + band.matrix * filters * shape_.places() + band.number * band_places(),
               shape_.places(), band.scratch);
    });
    return is_finite(weight, pool);
  }

  std::vector<int32_t> starts_;
};

class Image final : public BandedConvolver {
 public:
  Image(int threads, const Convolution& form, const ConvolutionShape& shape)
      : BandedConvolver(threads, form, shape, shape.patches_of_output()) {
    for (int64_t row = 0; row < shape.down.stride; ++row) {
      for (int64_t column = 0; column < shape.across.stride; ++column) add_phase(row, column);
    }
    common_elements_ = shape.groups * shape.channels * std::ssize(starts_);
    scratch_elements_ = shape.channels * (kColumns + (phases_.size() > 1 ? band_places() : 0));
  }

 private:
  bool convolve(const float* weight, const float* output, float* image, std::byte* workspace,
                ThreadPool& pool) const override {
    auto* const turned = reinterpret_cast<float*>(workspace);
    turn(weight, turned, pool);
    const int64_t depth = std::ssize(starts_);
    const int64_t channels = shape_.channels;
    const int64_t area = shape_.down.image * shape_.across.image;
    for_each_band(output, workspace, pool, [&](const Band& band) {
      const tiles::Matrix rows{turned + band.group * channels * depth, {.leading = depth}};
      float* const first = image + band.matrix * channels * area;
      if (phases_.size() == 1) {
        return multiply(rows, channels, band.planes, starts_, band.places,
                        first + band.number * band_places(), area, band.scratch);
      }
      float* const sums = band.scratch + channels * kColumns;
      for (const Phase& phase : phases_) {
        if (phase.depth == 0) {
          std::fill_n(sums, channels * band_places(), 0.0F);
        } else {
          multiply(rows.from(0, phase.first), channels, band.planes,
                   std::span(starts_).subspan(phase.first, phase.depth), band.places, sums,
                   band_places(), band.scratch);
        }
        for (int64_t channel = 0; channel < channels; ++channel)
          interleave(phase, band.number, sums + channel * band_places(), first + channel * area);
      }
    });
    return is_finite(weight, pool);
  }

  struct Phase {
    int64_t row;
    int64_t column;
    /// Its stretch of the depth.
    int64_t first;
    int64_t depth;
  };

  void add_phase(int64_t row, int64_t column) {
    const int64_t first = std::ssize(starts_);
    for (int64_t filter = 0; filter < shape_.filters; ++filter) {
      for (int64_t tap = 0; tap < shape_.taps(); ++tap) {
        const auto [down, across] = std::div(tap, shape_.across.taps);
        if (shape_.down.phase_of(down) != row || shape_.across.phase_of(across) != column) continue;
        starts_.push_back(patches_.start_of(filter, down, across));
        in_weight_.push_back(filter * shape_.channels * shape_.taps() + tap);
      }
    }
    phases_.push_back({row, column, first, std::ssize(starts_) - first});
  }

  /// Gives each channel a row, in the order of the depth.
  void turn(const float* weight, float* turned, ThreadPool& pool) const {
    const int64_t depth = std::ssize(starts_);
    pool.share(shape_.groups * shape_.channels, threads_for(common_elements_, threads_),
               [&](int64_t begin, int64_t end, int) {
                 for (int64_t row = begin; row < end; ++row) {
                   const auto [group, channel] = std::div(row, shape_.channels);
                   const float* from =
                       weight + group * shape_.channels * depth + channel * shape_.taps();
                   for (int64_t k = 0; k < depth; ++k)
                     turned[row * depth + k] = from[in_weight_[k]];
                 }
               });
  }

  /// Puts one band of a phase in its places in a channel.
  void interleave(const Phase& phase, int64_t band, const float* sums, float* channel) const {
    const ConvolutionAxis down = shape_.down;
    const ConvolutionAxis across = shape_.across;
    const int64_t top = band * patches_.band() * down.stride + phase.row;
    const int64_t end = std::min(top + patches_.band() * down.stride, down.image);
    for (int64_t row = top; row < end; row += down.stride, sums += patches_.columns()) {
      const float* from = sums;
      for (int64_t column = phase.column; column < across.image; column += across.stride)
        channel[row * across.image + column] = *from++;
    }
  }

  std::vector<Phase> phases_;
  /// Along the depth: the row of the patches, and the place in the first channel's weights.
  std::vector<int32_t> starts_;
  std::vector<int64_t> in_weight_;
};

class Weight final : public BandedConvolver {
 public:
  Weight(int threads, const Convolution& form, const ConvolutionShape& shape)
      : BandedConvolver(threads, form, shape, shape.patches_of_image()),
        starts_(patches_.starts()),
        pitch_(takes_dots() ? shape.filters : tiles::padded(shape.filters)) {
    plan_sums(std::ssize(starts_) * pitch_);
    if (!takes_dots()) scratch_elements_ = std::min(band_places(), tiles::kDepth) * pitch_;
  }

 private:
  bool convolve(const float* image, const float* output, float* weight, std::byte* workspace,
                ThreadPool& pool) const override {
    const int64_t filters = shape_.filters;
    const float* const totals =
        sum_bands(image, workspace, pool, [&](const Band& band, float* sums) {
          const float* rows =
              output + band.matrix * filters * shape_.places() + band.number * band_places();
          takes_dots() ? add_dots(band, rows, sums) : add_tiles(band, rows, sums);
        });
    const int64_t depth = std::ssize(starts_);
    for (int64_t group = 0; group < shape_.groups; ++group) {
      tiles::copy({totals + group * depth * pitch_, {.transposed = true, .leading = pitch_}},
                  filters, depth, weight + group * filters * depth, depth);
    }
    return is_finite(weight, pool);
  }

  /// So few filters would leave most of a tile's lanes idle.
  bool takes_dots() const { return shape_.filters <= kColumns / 4; }

  void add_dots(const Band& band, const float* rows, float* sums) const {
    for (int64_t filter = 0; filter < shape_.filters; ++filter) {
      tiles::add_dots(band.planes, starts_, rows + filter * shape_.places(), band.places,
                      sums + filter, pitch_);
    }
  }

  void add_tiles(const Band& band, const float* rows, float* sums) const {
    for (int64_t k = 0; k < band.places; k += tiles::kDepth) {
      const int64_t depth = std::min(tiles::kDepth, band.places - k);
      tiles::pack_panels({rows + k, {.transposed = true, .leading = shape_.places()}}, depth,
                         shape_.filters, band.scratch, kColumns);
      tiles::multiply_all({.lhs = {band.planes + k, {}},
                           .rhs = band.scratch,
                           .rhs_step = kColumns,
                           .panel_step = depth * kColumns,
                           .result = sums,
                           .result_step = pitch_,
                           .rows = std::ssize(starts_),
                           .tiles = pitch_ / kColumns,
                           .depth = depth,
                           .adds = true,
                           .lhs_starts = starts_.data()});
    }
  }

  std::vector<int32_t> starts_;
  /// Of the sums, which have a column for each filter.
  int64_t pitch_;
};

}  // namespace

std::unique_ptr<BandedConvolver> make_direct_convolver(int threads, const Convolution& form) {
  const ConvolutionShape shape(form);
  if (form.computed == Convolution::kImage) return std::make_unique<Image>(threads, form, shape);
  if (form.computed == Convolution::kWeight) return std::make_unique<Weight>(threads, form, shape);
  return std::make_unique<Output>(threads, form, shape);
}

}  // namespace tarry::runtime::cpu
