#pragma once

#include <array>
#include <cstdint>
#include <random>
#include <string>
#include <vector>

#include "graph/convolution.h"

// Convolutions of small whole numbers, whose sums are exact in any order.

namespace tarry::oracle {

inline constexpr std::array kConvolutionParts = {
    graph::Convolution::kImage, graph::Convolution::kWeight, graph::Convolution::kOutput};

struct WindowAxis {
  int64_t image = 1;
  int64_t taps = 1;
  int64_t stride = 1;
  int64_t padding = 0;
  int64_t dilation = 1;
};

/// Channels and filters are counted in one group.
graph::Convolution convolution_of(int64_t samples, int64_t groups, int64_t channels,
                                  int64_t filters, const std::vector<WindowAxis>& axes);
std::string describe(const graph::Convolution& form);

/// By part.
using ConvolutionOperands = std::array<std::vector<float>, 3>;

/// The part that the form computes, from the other two. Padding has no terms.
std::vector<double> by_definition(const graph::Convolution& form,
                                  const ConvolutionOperands& operands);

class RandomConvolutions {
 public:
  /// How many a test draws: `quick`, times CONVOLUTION_SWEEP if the environment has that.
  static int64_t count(int64_t quick);

  int64_t between(int64_t least, int64_t most) {
    return std::uniform_int_distribution(least, most)(random_);
  }
  /// Its axes are often shorter than the window, and its padding is often wide.
  graph::Convolution form(int64_t rank, int64_t max_terms);
  ConvolutionOperands operands(const graph::Convolution& form);

 private:
  bool one_in(int64_t cases) { return between(1, cases) == 1; }
  WindowAxis axis(bool is_large, bool is_dilated);

  std::mt19937_64 random_{1};
};

}  // namespace tarry::oracle
