#include "tarry/convolution.h"

#include "lazy/autograd/node.h"
#include "lazy/ops/arithmetic.h"
#include "lazy/ops/precision.h"
#include "lazy/ops/windows.h"
#include "lazy/recording/axes.h"
#include "tarry/functions.h"

namespace tarry {
namespace {

using graph::Convolution;
using lazy::impl;
using lazy::per_axis;

/// By part. The one that is computed is undefined.
using Parts = std::array<Tensor, 3>;

/// The gradient of each operand is that part computed from the other and the result's gradient.
Tensor convolve(std::string_view caller, const Convolution& form, const Parts& parts, Dtype dtype) {
  const Tensor& first = parts[form.operands()[0]];
  const Tensor& second = parts[form.operands()[1]];
  Tensor result = lazy::record::convolve(caller, form, first, second, dtype);
  if (!lazy::tracks(first) && !lazy::tracks(second)) return result;
  const std::array saved = {lazy::Saved(first, lazy::tracks(second)),
                            lazy::Saved(second, lazy::tracks(first))};
  lazy::attach(result, {first, second}, [=, narrow = first.dtype()](const Tensor& g, size_t input) {
    Parts known;
    known[form.computed] = g.to(narrow);
    known[form.operands()[1 - input]] = lazy::as_input(1 - input, saved[1 - input].get(caller));
    Convolution backward = form;
    backward.computed = form.operands()[input];
    return convolve(caller, backward, known, narrow);
  });
  return result;
}

template <typename Options>
Convolution form_of(std::string_view caller, const Tensor& x, const Tensor& weight,
                    const Options& options) {
  const size_t rank = lazy::spatial_rank(caller, x);
  return {.sizes = {x.sizes(), impl(weight, caller).layout.sizes},
          .stride = per_axis(caller, "stride", options.stride, rank, 1),
          .padding = per_axis(caller, "padding", options.padding, rank, 0),
          .dilation = per_axis(caller, "dilation", options.dilation, rank, 1),
          .groups = options.groups};
}

/// `x` is the image or the output, whichever the form does not compute.
Tensor with_bias(std::string_view caller, const Convolution& form, const Tensor& x,
                 const Tensor& weight, const Tensor& bias) {
  const Tensor input = lazy::cast_down(x);
  const Tensor filters = lazy::cast_down(weight);
  const Dims& sizes = form.sizes[form.computed];
  if (filters.dtype() != input.dtype())
    fail("{}: the input is {}, and the weight {}", caller, input.dtype(), filters.dtype());
  if (bias.defined() && bias.sizes() != Dims(sizes[1]))
    fail("{}: expected a bias of [{}], got {}", caller, sizes[1], bias.sizes());

  return lazy::observed(caller, {input, weight, bias}, [&] {
    const Dtype dtype = input.dtype();
    if (!bias.defined()) return convolve(caller, form, {input, filters, input}, dtype);
    const Tensor offsets = lazy::cast_down(bias);
    if (offsets.dtype() != dtype)
      fail("{}: the input is {}, and the bias {}", caller, dtype, offsets.dtype());
    // The bias is added before the sums are rounded.
    const Tensor y = convolve(caller, form, {input, filters, input}, graph::widened(dtype));
    return lazy::add(caller, y, offsets.to(y.dtype()).view(lazy::per_channel(sizes))).to(dtype);
  });
}

}  // namespace

Tensor conv(const Tensor& x, const Tensor& weight, const Tensor& bias, const ConvOptions& options) {
  Convolution form = form_of("conv", x, weight, options);
  form.sizes[Convolution::kOutput] = form.output_sizes("conv");
  return with_bias("conv", form, x, weight, bias);
}

Tensor conv_transpose(const Tensor& x, const Tensor& weight, const Tensor& bias,
                      const ConvTransposeOptions& options) {
  constexpr std::string_view kName = "conv_transpose";
  Convolution form = form_of(kName, x, weight, options);
  if (weight.dim() != x.dim() || form.groups < 1 || x.size(1) != weight.size(0) ||
      x.size(1) % form.groups != 0) {
    fail("{}: a weight of {} in {} groups does not fit an input of {}", kName, weight.sizes(),
         form.groups, x.sizes());
  }
  per_axis(kName, "window", lazy::spatial(weight.sizes()), form.rank(), 1);
  graph::check_sizes(kName, {weight.size(1), form.groups});
  const Dims extra = per_axis(kName, "output padding", options.output_padding, form.rank(), 0);
  Dims& image = form.sizes[Convolution::kImage];
  image[1] = weight.size(1) * form.groups;
  for (size_t axis = 0; axis < form.rank(); ++axis) {
    if (extra[axis] >= std::max(form.stride[axis], form.dilation[axis])) {
      fail("{}: the output padding {} must be under the stride or the dilation", kName, extra);
    }
    const int64_t places = image[axis + 2];
    graph::check_sizes(kName, {places, form.stride[axis]});
    image[axis + 2] =
        (places - 1) * form.stride[axis] + form.reach(axis) + extra[axis] - 2 * form.padding[axis];
    if (places == 0 || image[axis + 2] <= 0)
      fail("{}: nothing is left of {} with the padding {}", kName, x.sizes(), form.padding);
  }
  graph::check_sizes(kName, image);
  form.computed = Convolution::kImage;
  const Dims& output = form.sizes[Convolution::kOutput] = form.output_sizes(kName);

  // An output padding of a stride or more makes room for further places, which get zeros.
  std::vector<int64_t> amounts;
  for (size_t axis = output.size(); axis-- > 2;)
    amounts.insert(amounts.end(), {0, output[axis] - x.sizes()[axis]});
  return lazy::observed(kName, {x, weight, bias}, [&] {
    return with_bias(kName, form, output == x.sizes() ? x : pad(x, amounts), weight, bias);
  });
}

}  // namespace tarry
