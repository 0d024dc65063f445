#include "graph/convolution.h"

#include <algorithm>

#include "graph/fail.h"

namespace tarry::graph {
namespace {

constexpr int64_t kMaxAmount = INT32_MAX;
constexpr size_t kLeadingAttributes = 3;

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

void Convolution::check(std::string_view caller) const {
  if (const Dims output = output_sizes(caller); output != sizes[kOutput]) {
    fail("{}: the output must be {}, got {}", caller, output, sizes[kOutput]);
  }
}

std::vector<Word> Convolution::attributes() const {
  std::vector<Word> words = {computed, groups, tf32};
  for (const Dims& amounts : {stride, padding, dilation})
    words.insert(words.end(), amounts.begin(), amounts.end());
  return words;
}

Convolution Convolution::of(std::span<const Word> attributes, const Dims& first, const Dims& second,
                            const Dims& result) {
  const size_t rank = std::max<size_t>(result.size(), 2) - 2;
  if (attributes.size() != kLeadingAttributes + 3 * rank || attributes[0] < kImage ||
      attributes[0] > kOutput) {
    fail("convolution: the attributes [{}] do not fit a result of {}", fmt::join(attributes, ", "),
         result);
  }
  const auto amounts = [&](size_t which) {
    return attributes.subspan(kLeadingAttributes + which * rank, rank);
  };
  Convolution read{.computed = static_cast<Part>(attributes[0]),
                   .stride = amounts(0),
                   .padding = amounts(1),
                   .dilation = amounts(2),
                   .groups = attributes[1],
                   .tf32 = attributes[2] != 0};
  read.sizes[read.operands()[0]] = first;
  read.sizes[read.operands()[1]] = second;
  read.sizes[read.computed] = result;
  return read;
}

}  // namespace tarry::graph
