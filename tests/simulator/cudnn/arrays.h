#pragma once

// The mathematics of cuDNN's operations, on dense row-major arrays.

#include <array>
#include <vector>

#include "tests/simulator/cudnn/operation_graph.h"

namespace simulator::cudnn {

struct Array {
  explicit Array(Sizes shape) : sizes(std::move(shape)), values(product(sizes)) {}

  Sizes sizes;
  std::vector<float> values;
};

// Along an axis that is shorter than another array's, each index stands for a run of that one's.
// That is broadcasting, and also how heads share a key.

Array broadcast(const Array& x, const Sizes& sizes);
Array reduced(const Array& x, const Sizes& sizes, bool takes_greatest);
Array transposed(const Array& x);
Array multiplied(const Array& a, const Array& b);

struct Window {
  Sizes stride;
  Sizes padding;
  Sizes dilation;
};

/// Computes one of the image, the weight and the output from the other two.
void convolve(std::array<Array, 3>& parts, size_t computed, const Window& window);

}  // namespace simulator::cudnn
