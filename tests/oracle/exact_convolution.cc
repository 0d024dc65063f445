#include "tests/oracle/exact_convolution.h"

#include <algorithm>
#include <cstdlib>

#include <fmt/ranges.h>

namespace tarry::oracle {
namespace {

using graph::Convolution;

/// The element of a channel that a tap meets at a place, or -1 for the padding.
int64_t element_met(const Convolution& form, int64_t tap, int64_t place) {
  const auto& [image, weight, output] = form.sizes;
  int64_t element = 0;
  int64_t step = 1;
  for (size_t axis = form.rank(); axis-- > 0;) {
    const int64_t index = place % output[axis + 2] * form.stride[axis] - form.padding[axis] +
                          tap % weight[axis + 2] * form.dilation[axis];
    if (index < 0 || index >= image[axis + 2]) return -1;
    element += index * step;
    step *= image[axis + 2];
    place /= output[axis + 2];
    tap /= weight[axis + 2];
  }
  return element;
}

int64_t area(const Dims& sizes) { return graph::product(sizes, 2, sizes.size()); }

}  // namespace

Convolution convolution_of(int64_t samples, int64_t groups, int64_t channels, int64_t filters,
                           const std::vector<WindowAxis>& axes) {
  Convolution form{.sizes = {Dims{samples, groups * channels}, Dims{groups * filters, channels}},
                   .groups = groups};
  for (const WindowAxis& axis : axes) {
    form.sizes[Convolution::kImage].push_back(axis.image);
    form.sizes[Convolution::kWeight].push_back(axis.taps);
    form.stride.push_back(axis.stride);
    form.padding.push_back(axis.padding);
    form.dilation.push_back(axis.dilation);
  }
  form.sizes[Convolution::kOutput] = form.output_sizes("test");
  return form;
}

std::string describe(const Convolution& form) {
  return fmt::format("the {} of {} by {}, stride {}, padding {}, dilation {}",
                     Convolution::kPartNames[form.computed], form.sizes[Convolution::kImage],
                     form.sizes[Convolution::kWeight], form.stride, form.padding, form.dilation);
}

std::vector<double> by_definition(const Convolution& form, const ConvolutionOperands& operands) {
  const auto& [image, weight, output] = form.sizes;
  const std::array areas = {area(image), area(weight), area(output)};
  const int64_t filters = weight[0] / form.groups;
  const int64_t channels = weight[1];
  const auto [first, second] = form.operands();
  std::vector<double> result(operands[form.computed].size());
  for (int64_t place = 0; place < areas[Convolution::kOutput]; ++place) {
    for (int64_t tap = 0; tap < areas[Convolution::kWeight]; ++tap) {
      const int64_t element = element_met(form, tap, place);
      if (element < 0) continue;
      for (int64_t row = 0; row < output[0] * output[1]; ++row) {
        for (int64_t channel = 0; channel < channels; ++channel) {
          const std::array at = {
              (row / filters * channels + channel) * areas[Convolution::kImage] + element,
              (row % output[1] * channels + channel) * areas[Convolution::kWeight] + tap,
              row * areas[Convolution::kOutput] + place};
          result[at[form.computed]] +=
              double{operands[first][at[first]]} * operands[second][at[second]];
        }
      }
    }
  }
  return result;
}

int64_t RandomConvolutions::count(int64_t quick) {
  const char* factor = std::getenv("CONVOLUTION_SWEEP");
  return factor != nullptr ? quick * std::stoll(factor) : quick;
}

WindowAxis RandomConvolutions::axis(bool is_large, bool is_dilated) {
  const int64_t most_taps = one_in(4) ? 25 : 8;
  WindowAxis axis{.taps = between(1, is_large ? most_taps : 3),
                  .stride = between(1, is_large ? 4 : 2),
                  .dilation = is_dilated ? between(1, 4) : 1};
  const int64_t reach = (axis.taps - 1) * axis.dilation + 1;
  const std::array<int64_t, 4> paddings = {0, reach / 2, between(0, reach - 1),
                                           between(0, reach + 1)};
  axis.padding = paddings[between(0, 3)];
  const int64_t longest = reach + (is_large && one_in(3) ? 100 : 3);
  axis.image = between(std::max<int64_t>(reach - 2 * axis.padding, 1), longest);
  return axis;
}

Convolution RandomConvolutions::form(int64_t rank, int64_t max_terms) {
  // A library chooses its kernel by whether the channels fill vectors.
  constexpr std::array kWidths = {1, 1, 2, 3, 4, 7, 8, 16, 16, 17, 32};
  const auto width = [&] { return kWidths[between(0, kWidths.size() - 1)]; };
  while (true) {
    const int64_t large = between(0, rank - 1);
    const bool is_dilated = one_in(3);
    std::vector<WindowAxis> axes(rank);
    for (int64_t i = 0; i < rank; ++i) axes[i] = axis(i == large, is_dilated);
    const int64_t groups = one_in(3) ? width() : 1;
    const bool is_depthwise = groups > 1 && one_in(2);
    const int64_t channels = is_depthwise ? 1 : width();
    const int64_t filters = is_depthwise ? 1 : width();
    const Convolution drawn = convolution_of(between(1, 3), groups, channels, filters, axes);
    const auto& [image, weight, output] = drawn.sizes;
    if (graph::numel(output) * channels * area(weight) <= max_terms) return drawn;
  }
}

ConvolutionOperands RandomConvolutions::operands(const Convolution& form) {
  ConvolutionOperands operands;
  for (const Convolution::Part part : kConvolutionParts) {
    operands[part].resize(graph::numel(form.sizes[part]));
    std::ranges::generate(operands[part], [&] { return static_cast<float>(between(-3, 3)); });
  }
  return operands;
}

}  // namespace tarry::oracle
