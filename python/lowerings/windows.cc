#include "lazy/ops/windows.h"

#include <cmath>
#include <numeric>

#include "python/lowerings/channels.h"
#include "python/lowerings/lowering.h"

namespace tarry::python {
namespace {

Tensor convolve(const Tensor& x, const Tensor& weight, const Tensor& bias, const Dims& stride,
                const Dims& padding, const Dims& dilation, bool transposed,
                const Dims& output_padding, int64_t groups) {
  require(!bias.defined() || bias.dtype() == x.dtype());
  if (!transposed)
    return conv(x, weight, bias,
                {.stride = stride, .padding = padding, .dilation = dilation, .groups = groups});
  return conv_transpose(x, weight, bias,
                        {.stride = stride,
                         .padding = padding,
                         .output_padding = output_padding,
                         .dilation = dilation,
                         .groups = groups});
}

auto convolution_gradients(const Tensor& g, const Tensor& x, const Tensor& weight, Unused,
                           const Dims& stride, const Dims& padding, const Dims& dilation,
                           bool transposed, const Dims& output_padding, int64_t groups,
                           const Dims& wanted) {
  const auto forward = [&](const Tensor& input, const Tensor& filters) {
    return convolve(input, filters, {}, stride, padding, dilation, transposed, output_padding,
                    groups);
  };
  return std::tuple(
      wanted[0] != 0
          ? gradient_through([&](const Tensor& leaf) { return forward(leaf, weight); }, x, g)
          : Tensor(),
      wanted[1] != 0
          ? gradient_through([&](const Tensor& leaf) { return forward(x, leaf); }, weight, g)
          : Tensor(),
      wanted[2] != 0 ? g.sum(all_but_channels(g)) : Tensor());
}

/// Pooling takes a single sample without its axis too.
template <int64_t rank>
Tensor batched(const Tensor& x) {
  require(x.dim() == rank + 1 || x.dim() == rank + 2);
  for (int64_t axis = -rank - 1; axis < 0; ++axis) require(x.size(axis) > 0);
  return x.dim() == rank + 1 ? x.unsqueeze(0) : x;
}

template <int64_t rank>
std::tuple<Tensor, Tensor> max_pool(const Tensor& x, const Dims& window, const Dims& stride,
                                    const Dims& padding, const Dims& dilation, bool rounds_up) {
  const Tensor batch = batched<rank>(x);
  const lazy::Pooling pooling("max_pool", batch, window, stride, padding, dilation, rounds_up);
  const Dims image = lazy::spatial(batch.sizes());
  const Tensors taps = pooling.taps(x, -INFINITY);
  const Tensors places = pooling.taps(arange(graph::numel(image)).view(image), -1);
  Tensor best = taps[0];
  Tensor place = places[0].expand(best.sizes());
  for (size_t i = 1; i < taps.size(); ++i) {
    const Tensor wins = (best < taps[i]) | taps[i].isnan() | (place < 0);
    best = where(wins, taps[i], best);
    place = where(wins, places[i], place);
  }
  return {best, place};
}

template <int64_t rank>
Tensor max_pool_gradient(const Tensor& g, const Tensor& x, Unused, Unused, Unused, Unused, Unused,
                         const Tensor& places) {
  return zeros_like(x)
      .flatten(-rank)
      .scatter_add(-1, places.flatten(-rank), g.flatten(-rank))
      .view(x.sizes());
}

template <int64_t rank>
Tensor average_pool(const Tensor& input, const Dims& window, const Dims& stride,
                    const Dims& padding, bool rounds_up, bool counts_padding,
                    std::optional<int64_t> divisor) {
  const Tensor batch = batched<rank>(input);
  const lazy::Pooling pooling("avg_pool", batch, window, stride, padding, 1, rounds_up);
  const auto total = [](const Tensors& taps) {
    return std::accumulate(taps.begin() + 1, taps.end(), taps[0]);
  };
  require(divisor != 0);
  return lazy::in_full_precision("avg_pool", {input}, [&](const Tensor& x) {
    const Tensors taps = pooling.taps(x, 0);
    if (divisor || (counts_padding && !rounds_up))
      return total(taps) / Literal(divisor.value_or(std::ssize(taps)));
    Dims counted = lazy::spatial(batch.sizes());
    for (size_t axis = 0; counts_padding && axis < counted.size(); ++axis)
      counted[axis] += 2 * pooling.padding()[axis];
    return total(taps) / total((counts_padding ? pooling.over_padded() : pooling)
                                   .taps(ones(counted, x.dtype()), 0));
  });
}

template <int64_t rank>
Tensor average_pool_gradient(const Tensor& g, const Tensor& x, const Dims& window,
                             const Dims& stride, const Dims& padding, bool rounds_up,
                             bool counts_padding, std::optional<int64_t> divisor) {
  return gradient_through(
      [&](const Tensor& leaf) {
        return average_pool<rank>(leaf, window, stride, padding, rounds_up, counts_padding,
                                  divisor);
      },
      x, g);
}

}  // namespace

Lowerings window_lowerings() {
  return {
      {"convolution _convolution convolution_overrideable", convolve},
      {"convolution_backward", convolution_gradients},
      {"max_pool2d_with_indices", max_pool<2>},
      {"max_pool3d_with_indices", max_pool<3>},
      {"max_pool2d_with_indices_backward", max_pool_gradient<2>},
      {"max_pool3d_with_indices_backward", max_pool_gradient<3>},
      {"avg_pool2d", average_pool<2>},
      {"avg_pool3d", average_pool<3>},
      {"avg_pool2d_backward", average_pool_gradient<2>},
      {"avg_pool3d_backward", average_pool_gradient<3>},
  };
}

}  // namespace tarry::python
