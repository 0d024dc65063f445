#include "lazy/ops/pooling.h"
#include "lazy/recording/axes.h"
#include "python/lowerings/lowering.h"

namespace tarry::python {
namespace {

Tensor convolve(const Tensor& x, const Tensor& weight, const Tensor& bias, const Dims& stride,
                const Dims& padding, const Dims& dilation, bool transposed,
                const Dims& output_padding, int64_t groups) {
  require(graph::is_float(x.dtype()) && (!bias.defined() || bias.dtype() == x.dtype()));
  require(x.numel() > 0 || x.size(0) == 0 || x.size(1) == 0);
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
      wanted[2] != 0 ? g.sum(lazy::all_but_channels(g.sizes())) : Tensor());
}

/// PyTorch also pools a single sample that has no axis of samples. This gives it one.
template <int64_t rank>
Tensor batched(const Tensor& x) {
  require(x.dim() == rank + 1 || x.dim() == rank + 2);
  for (int64_t axis = -rank - 1; axis < 0; ++axis) require(x.size(axis) > 0);
  return x.dim() == rank + 1 ? x.unsqueeze(0) : x;
}

/// Takes that axis from a result again, if `x` had none.
Tensor batched_like(const Tensor& x, const Tensor& result) {
  return x.dim() < result.dim() ? result.squeeze(0) : result;
}

template <int64_t rank>
std::tuple<Tensor, Tensor> max_pool(const Tensor& x, const Dims& window, const Dims& stride,
                                    const Dims& padding, const Dims& dilation, bool rounds_up) {
  require(graph::is_float(x.dtype()));
  const Tensor batch = batched<rank>(x);
  const auto [values, indices] = lazy::max_pool_with_indices(
      {"max_pool", batch, window, stride, padding, dilation, rounds_up}, batch);
  return {batched_like(x, values), batched_like(x, indices)};
}

template <int64_t rank>
Tensor max_pool_gradient(const Tensor& g, const Tensor& x, const Dims& window, const Dims& stride,
                         const Dims& padding, const Dims& dilation, bool rounds_up,
                         const Tensor& indices) {
  require(graph::is_float(x.dtype()));
  const Tensor batch = batched<rank>(x);
  return batched_like(
      x, lazy::max_pool_gradient({"max_pool", batch, window, stride, padding, dilation, rounds_up},
                                 batched<rank>(g), batch.sizes(), batched<rank>(indices)));
}

template <int64_t rank>
Tensor average_pool(const Tensor& x, const Dims& window, const Dims& stride, const Dims& padding,
                    bool rounds_up, bool counts_padding, std::optional<int64_t> divisor) {
  require(graph::is_float(x.dtype()) && divisor != 0);
  const Tensor batch = lazy::widened(batched<rank>(x));
  const lazy::Pooling pooling("avg_pool", batch, window, stride, padding, 1, rounds_up);
  // In three dimensions alone, PyTorch wants the window to fit without the padding.
  for (size_t axis = 0; rank == 3 && axis < rank; ++axis)
    require(window[std::min(axis, window.size() - 1)] <= batch.sizes()[axis + 2]);
  // Unless the count of places is rounded up, every window lies within the padded image.
  if (!divisor && counts_padding && !rounds_up) divisor = pooling.tap_count();
  const Tensor averages = divisor ? lazy::average_pool(pooling, batch, *divisor)
                                  : lazy::average_pool(pooling, batch,
                                                       counts_padding ? lazy::Padding::Counted
                                                                      : lazy::Padding::Ignored);
  return batched_like(x, averages).to(x.dtype());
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
