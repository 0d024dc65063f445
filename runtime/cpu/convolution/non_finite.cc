#include "runtime/cpu/convolution/non_finite.h"

#include <array>
#include <atomic>
#include <cmath>
#include <span>

#include "runtime/cpu/convolution/convolution_shape.h"

namespace tarry::runtime::cpu {
namespace {

using graph::Convolution;

/// A number for each Part.
using ByPart = std::array<int64_t, 3>;

/// The terms of a sum along one axis, whose factors are evenly spaced in each part.
struct Terms {
  int64_t count = 0;
  ByPart start = {};
  ByPart step = {};
};

class Definition {
 public:
  explicit Definition(const Convolution& form) : form_(form), operands_(form.operands()) {
    for (size_t part = 0; part < strides_.size(); ++part)
      strides_[part] = graph::Layout::dense(form.sizes[part]).strides;
    for (size_t axis = 0; axis < form.rank(); ++axis) axes_[axis] = ConvolutionAxis::of(form, axis);
  }

  /// A row is what the result has along its last axis.
  void recompute_row(int64_t number, const float* first, const float* second, float* row) const {
    const Dims& sizes = form_.sizes[form_.computed];
    const size_t rank = form_.rank();
    std::array<Terms, 1 + kMaxRank> terms;
    for (size_t axis = rank - 1; axis-- > 0;) {
      terms[1 + axis] = along(axis, number % sizes[axis + 2]);
      number /= sizes[axis + 2];
    }
    terms[0] = contracted(number / sizes[1], number % sizes[1]);
    for (int64_t i = 0; i < sizes[rank + 1]; ++i) {
      if (std::isfinite(row[i])) continue;
      terms[rank] = along(rank - 1, i);
      row[i] = static_cast<float>(sum(std::span(terms).first(1 + rank), first, second));
    }
  }

 private:
  static constexpr size_t kMaxRank = 3;

  /// Over the filters, samples or channels that the result lacks, given its first two indices.
  Terms contracted(int64_t outer, int64_t inner) const {
    const int64_t filters = form_.sizes[Convolution::kWeight][0] / form_.groups;
    const int64_t channels = form_.sizes[Convolution::kWeight][1];
    const auto& [image, weight, output] = strides_;
    if (form_.computed == Convolution::kImage) {
      const int64_t filter = inner / channels * filters;
      return {.count = filters,
              .start = {0, filter * weight[0] + inner % channels * weight[1],
                        outer * output[0] + filter * output[1]},
              .step = {0, weight[0], output[1]}};
    }
    if (form_.computed == Convolution::kWeight) {
      return {.count = form_.sizes[Convolution::kImage][0],
              .start = {(outer / filters * channels + inner) * image[1], 0, outer * output[1]},
              .step = {image[0], 0, output[0]}};
    }
    return {
        .count = channels,
        .start = {outer * image[0] + inner / filters * channels * image[1], inner * weight[0], 0},
        .step = {image[1], weight[1], 0}};
  }

  /// Along one of the window's axes, on which the result's element is at `index`.
  Terms along(size_t number, int64_t index) const {
    const ConvolutionAxis& axis = axes_[number];
    const bool over_places = form_.computed == Convolution::kWeight;
    Terms terms;
    for (int64_t i = 0; i < (over_places ? axis.output : axis.taps); ++i) {
      const int64_t tap = over_places ? index : i;
      int64_t place = over_places ? i : index;
      if (form_.computed == Convolution::kImage) place = (index - axis.met_by(tap)) / axis.stride;
      const int64_t element = place * axis.stride + axis.met_by(tap);
      const ByPart indices = {element, tap, place};
      if (indices[form_.computed] != index || element < 0 || element >= axis.image || place < 0 ||
          place >= axis.output)
        continue;
      for (const Convolution::Part part : operands_) {
        const int64_t position = indices[part] * strides_[part][number + 2];
        if (terms.count == 0) terms.start[part] = position;
        if (terms.count == 1) terms.step[part] = position - terms.start[part];
      }
      ++terms.count;
    }
    return terms;
  }

  /// It stops at the first NaN, so that a run which has diverged does not crawl.
  double sum(std::span<const Terms> axes, const float* first, const float* second) const {
    const Terms& terms = axes.front();
    const auto [a, b] = operands_;
    double total = 0;
    for (int64_t i = 0; i < terms.count && !std::isnan(total); ++i) {
      const float* const x = first + terms.start[a] + i * terms.step[a];
      const float* const y = second + terms.start[b] + i * terms.step[b];
      total += axes.size() == 1 ? double{*x} * *y : sum(axes.subspan(1), x, y);
    }
    return total;
  }

  const Convolution& form_;
  std::array<Convolution::Part, 2> operands_;
  /// By Part.
  std::array<Dims, 3> strides_;
  std::array<ConvolutionAxis, kMaxRank> axes_;
};

}  // namespace

bool are_finite(const float* elements, int64_t count, int threads, ThreadPool& pool) {
  std::atomic<bool> finite = true;
  pool.share(count, threads_for(count, threads), [&](int64_t begin, int64_t end, int) {
    // With no early exit, the loop is vectorized.
    int others = 0;
    for (int64_t i = begin; i < end; ++i) others |= static_cast<int>(!std::isfinite(elements[i]));
    if (others != 0) finite = false;
  });
  return finite;
}

void recompute_non_finite(const Convolution& form, const float* first, const float* second,
                          float* result, int threads, ThreadPool& pool) {
  const Definition definition(form);
  const Dims& sizes = form.sizes[form.computed];
  const int64_t width = sizes[sizes.size() - 1];
  pool.share(graph::numel(sizes) / width, threads, [&](int64_t begin, int64_t end, int) {
    for (int64_t row = begin; row < end; ++row)
      definition.recompute_row(row, first, second, result + row * width);
  });
}

}  // namespace tarry::runtime::cpu
