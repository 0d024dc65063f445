#include "runtime/cpu/convolution/shape.h"

#include <numeric>

#include <llvm/Support/MathExtras.h>

#include "graph/rounded_call.h"
#include "runtime/cpu/workspace.h"

namespace tarry::runtime::cpu {
namespace {

using graph::Convolution;
using graph::Layout;

/// Puts `count` positions, every `every`th from `first` on, along an axis whose own are `step`
/// apart.
void select(Layout& layout, size_t axis, int64_t step, int64_t first, int64_t every,
            int64_t count) {
  layout.sizes[axis] = count;
  layout.strides[axis] = every * step;
  layout.offset += first * step;
}

}  // namespace

ConvolutionShape::ConvolutionShape(const graph::Call& call) : has_bias(call.operands.size() > 2) {
  const graph::Call computed = graph::as_computed(call);
  form = computed.get<Convolution>().with_sizes(
      call.operands[0].layout.sizes, call.operands[1].layout.sizes, call.results[0].layout.sizes);
  operands = form.operands();
  stored[operands[0]] = call.operands[0].dtype;
  stored[operands[1]] = call.operands[1].dtype;
  stored[form.computed] = call.results[0].dtype;
  if (form.computed == Part::kImage) std::swap(operands[0], operands[1]);
  operand_dtype = computed.operands[0].dtype;
  result_dtype = computed.results[0].dtype;
  const Dims& weight = form.sizes[Part::kWeight];
  channels = weight[1];
  filters = weight[0] / form.groups;
  taps = graph::product(weight, 2, weight.size());
}

Layout ConvolutionShape::channels_last(const Dims& sizes) {
  Layout layout{.sizes = sizes, .strides = sizes};
  layout.strides[1] = 1;
  int64_t stride = sizes[1];
  for (size_t axis = sizes.size(); axis-- > 2;)
    layout.strides[axis] = std::exchange(stride, stride * sizes[axis]);
  layout.strides[0] = stride;
  return layout;
}

std::vector<Sweep> ConvolutionShape::sweeps() const {
  const bool is_backward = form.computed == Part::kImage;
  const Layout source = layout_of(operands[0]);
  const Layout weight = layout_of(Part::kWeight);
  const Layout other = layout_of(is_backward ? Part::kImage : Part::kOutput);
  std::vector<Sweep> all = {
      {.windows = {.samples = source.sizes[0],
                   .sample_step = source.strides[0],
                   .channels = is_backward ? filters : channels},
       .taps = {.sizes = {1, 1, 1}, .strides = {0, 0, 0}},
       .places = {.sizes = {other.sizes[0], 1, 1, 1}, .strides = {other.strides[0], 0, 0, 0}}}};

  for (size_t own = 0; own < form.rank(); ++own) {
    const size_t axis = own + kMaxRank - form.rank();
    const int64_t stride = form.stride[own];
    const int64_t dilation = form.dilation[own];
    const int64_t padding = form.padding[own];
    const int64_t extent = other.sizes[own + 2];
    const int64_t count = weight.sizes[own + 2];
    const std::vector<Sweep> outer = std::exchange(all, {});
    const auto add = [&](Windows::Axis window, int64_t first_tap, int64_t every_tap,
                         int64_t first_place, int64_t every_place) {
      window.extent = source.sizes[own + 2];
      window.step = source.strides[own + 2];
      for (Sweep sweep : outer) {
        sweep.windows.axes[axis] = window;
        select(sweep.taps, axis, weight.strides[own + 2], first_tap, every_tap, window.taps);
        select(sweep.places, axis + 1, other.strides[own + 2], first_place, every_place,
               window.places);
        all.push_back(sweep);
      }
    };
    if (!is_backward) {
      add({.places = extent,
           .stride = stride,
           .taps = count,
           .dilation = dilation,
           .first = -padding},
          0, 1, 0, 1);
      continue;
    }
    // Taps that are a period apart meet the same phase. The last of them meets the earliest place.
    const int64_t period = stride / std::gcd(stride, dilation);
    for (int64_t last = std::max<int64_t>(count - period, 0); last < count; ++last) {
      const int64_t phase = llvm::mod(last * dilation - padding, stride);
      if (phase >= extent) continue;
      add({.places = count_of(extent - phase, stride),
           .taps = last / period + 1,
           .dilation = dilation * period / stride,
           .first = (phase + padding - last * dilation) / stride},
          last, -period, phase, stride);
    }
  }
  return all;
}

Contraction ConvolutionShape::blank_contraction() const {
  return {.lhs = {.stored = stored[operands[0]]},
          .rhs = {.stored = stored[operands[1]]},
          .result = {.stored = stored[form.computed]},
          .operand_dtype = operand_dtype,
          .result_dtype = result_dtype,
          .has_bias = has_bias,
          .bias_step = filters};
}

}  // namespace tarry::runtime::cpu
