#include "graph/convolution.h"

#include <algorithm>

#include "graph/fail.h"

namespace tarry::graph {
namespace {

constexpr int64_t kMaxAmount = INT32_MAX;

}  // namespace

void check_amounts(std::string_view caller, std::string_view name, const Dims& values, size_t rank,
                   int64_t least) {
  const auto in_range = [least](int64_t value) { return value >= least && value <= kMaxAmount; };
  if (values.size() == rank && std::ranges::all_of(values, in_range)) return;
  if (values.size() != rank)
    fail("{}: the {} is 1 or {} sizes, got {}", caller, name, rank, values);
  fail("{}: the {} is sizes from {} to {}, got {}", caller, name, least, kMaxAmount, values);
}

Dims Convolution::output_sizes(std::string_view caller) const {
  const Dims& image = sizes[kImage];
  const Dims& weight = sizes[kWeight];
  if (image.size() < 3 || image.size() > 5) {
    fail("{}: expected [samples, channels] and 1 to 3 more axes, got {}", caller, image);
  }
  if (weight.size() != image.size() || groups < 1 || weight[0] % groups != 0 ||
      image[1] % groups != 0 || image[1] / groups != weight[1]) {
    fail("{}: a weight of {} in {} groups does not fit an input of {}", caller, weight, groups,
         image);
  }
  const Dims window = std::span(weight.begin() + 2, weight.end());
  check_amounts(caller, "window", window, window.size(), 1);
  check_amounts(caller, "stride", stride, window.size(), 1);
  check_amounts(caller, "padding", padding, window.size(), 0);
  check_amounts(caller, "dilation", dilation, window.size(), 1);

  Dims output = {image[0], weight[0]};
  for (size_t axis = 0; axis < rank(); ++axis) {
    const int64_t room = image[axis + 2] + 2 * padding[axis] - reach(axis);
    if (room < 0)
      fail("{}: a window of {} does not fit in {} with the padding {}", caller, window, image,
           padding);
    output.push_back(room / stride[axis] + 1);
  }
  check_sizes(caller, output);
  return output;
}

Convolution Convolution::with_sizes(const Dims& first, const Dims& second,
                                    const Dims& result) const {
  Convolution sized = *this;
  sized.sizes[operands()[0]] = first;
  sized.sizes[operands()[1]] = second;
  sized.sizes[computed] = result;
  return sized;
}

void Convolution::check(std::string_view caller, const Type& first, const Type& second,
                        const Type& result) const {
  check_domain(caller, Op::Convolve, first.dtype);
  check_same_dtype(caller, first, second);
  check_precision(caller, first.dtype, precision, result.dtype);
  const Convolution sized = with_sizes(first.sizes, second.sizes, result.sizes);
  if (const Dims output = sized.output_sizes(caller); output != sized.sizes[kOutput]) {
    fail("{}: the output must be {}, got {}", caller, output, sized.sizes[kOutput]);
  }
}

}  // namespace tarry::graph
