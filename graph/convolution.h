#pragma once

#include <array>
#include <span>
#include <string_view>
#include <vector>

#include "graph/shape_rules.h"

namespace tarry::graph {

/// A convolution relates three tensors, and is linear in each:
///
///   image   [samples, channels, ...]
///   weight  [filters, channels / groups, ...]
///   output  [samples, filters, ...]
///
/// The primitive computes any one from the other two, in this order. The image is a transposed
/// convolution and the weight a correlation, so each of its gradients is the primitive again.
struct Convolution {
  enum Part : uint8_t { kImage, kWeight, kOutput };
  static constexpr std::array<std::string_view, 3> kPartNames = {"image", "weight", "output"};

  Part computed = kOutput;
  /// By Part.
  std::array<Dims, 3> sizes;
  /// One for each axis after the first two.
  Dims stride;
  Dims padding;
  Dims dilation;
  int64_t groups = 1;
  bool tf32 = false;

  std::array<Part, 2> operands() const {
    return {computed == kImage ? kWeight : kImage, computed == kOutput ? kWeight : kOutput};
  }
  size_t rank() const { return stride.size(); }
  /// From the window's first tap to its last, along one of those axes.
  int64_t reach(size_t axis) const { return (sizes[kWeight][axis + 2] - 1) * dilation[axis] + 1; }

  /// The sizes that the image and the weight give the output. Throws if they do not fit.
  Dims output_sizes(std::string_view caller) const;
  /// Throws unless all three fit.
  void check(std::string_view caller) const;

  /// A node's: `computed`, `groups` and `tf32`, then the stride, the padding and the dilation.
  std::vector<Word> attributes() const;
  static Convolution of(std::span<const Word> attributes, const Dims& first, const Dims& second,
                        const Dims& result);
};

/// Throws unless there are `rank` of them, each from `least` up to a bound that keeps their
/// products inside 64 bits.
void check_amounts(std::string_view caller, std::string_view name, const Dims& values, size_t rank,
                   int64_t least);

}  // namespace tarry::graph
