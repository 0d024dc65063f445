#include "runtime/cpu/convolution/non_finite.h"

#include <array>
#include <cmath>
#include <span>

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
  Definition(const ConvolutionShape& shape, const Tensors& tensors)
      : shape_(shape), form_(shape.form), operands_(shape.operands), tensors_(tensors) {
    for (const auto part : {Convolution::kImage, Convolution::kWeight, Convolution::kOutput})
      strides_[part] = shape.layout_of(part).strides;
  }

  /// The result has its channels last, so a pixel's are consecutive.
  void recompute_pixel(int64_t number) const {
    const Dims& sizes = form_.sizes[form_.computed];
    const graph::DtypeInfo& stored = graph::info(shape_.stored[form_.computed]);
    std::byte* element = tensors_.result + number * sizes[1] * stored.bytes;
    std::array<Terms, 1 + ConvolutionShape::kMaxRank> terms;
    for (size_t axis = form_.rank(); axis-- > 0;) {
      terms[1 + axis] = along(axis, number % sizes[axis + 2]);
      number /= sizes[axis + 2];
    }
    for (int64_t channel = 0; channel < sizes[1]; ++channel, element += stored.bytes) {
      if (std::isfinite(std::bit_cast<double>(stored.load(element)))) continue;
      terms[0] = contracted(number, channel);
      double total = sum(std::span(terms).first(1 + form_.rank()), 0, 0);
      if (shape_.has_bias)
        total += value_of(tensors_.bias, channel, shape_.result_dtype, shape_.result_dtype);
      stored.store(element, graph::rounded(std::bit_cast<graph::Word>(total), shape_.result_dtype));
    }
  }

 private:
  static double value_of(const std::byte* tensor, int64_t position, Dtype stored, Dtype seen) {
    const graph::Word word =
        graph::info(stored).load(tensor + position * graph::info(stored).bytes);
    return std::bit_cast<double>(graph::rounded(word, seen));
  }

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
    const auto size = [&](Convolution::Part part) { return form_.sizes[part][number + 2]; };
    const int64_t stride = form_.stride[number];
    const bool over_places = form_.computed == Convolution::kWeight;
    Terms terms;
    for (int64_t i = 0; i < size(over_places ? Convolution::kOutput : Convolution::kWeight); ++i) {
      const int64_t tap = over_places ? index : i;
      int64_t place = over_places ? i : index;
      const int64_t met = tap * form_.dilation[number] - form_.padding[number];
      if (form_.computed == Convolution::kImage) place = (index - met) / stride;
      const int64_t element = place * stride + met;
      const ByPart indices = {element, tap, place};
      if (indices[form_.computed] != index || element < 0 || element >= size(Convolution::kImage) ||
          place < 0 || place >= size(Convolution::kOutput))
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
  double sum(std::span<const Terms> axes, int64_t first, int64_t second) const {
    const Terms& terms = axes.front();
    const auto [a, b] = operands_;
    double total = 0;
    for (int64_t i = 0; i < terms.count && !std::isnan(total); ++i) {
      const int64_t x = first + terms.start[a] + i * terms.step[a];
      const int64_t y = second + terms.start[b] + i * terms.step[b];
      total += axes.size() > 1
                   ? sum(axes.subspan(1), x, y)
                   : value_of(tensors_.first, x, shape_.stored[a], shape_.operand_dtype) *
                         value_of(tensors_.second, y, shape_.stored[b], shape_.operand_dtype);
    }
    return total;
  }

  const ConvolutionShape& shape_;
  const Convolution& form_;
  std::array<Convolution::Part, 2> operands_;
  Tensors tensors_;
  /// By Part.
  std::array<Dims, 3> strides_;
};

}  // namespace

void recompute_non_finite(const ConvolutionShape& shape, const Tensors& tensors, int threads,
                          ThreadPool& pool) {
  const Definition definition(shape, tensors);
  const Dims& sizes = shape.form.sizes[shape.form.computed];
  pool.share(graph::numel(sizes) / sizes[1], threads, [&](int64_t begin, int64_t end, int) {
    for (int64_t pixel = begin; pixel < end; ++pixel) definition.recompute_pixel(pixel);
  });
}

}  // namespace tarry::runtime::cpu
