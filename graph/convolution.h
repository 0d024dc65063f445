#pragma once

#include <array>
#include <string_view>

#include "graph/attributes.h"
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
  Precision precision;

  /// The sizes are no attributes, since the operands and the result have them.
  static void fields(auto& self, auto visit) {
    visit("computed", self.computed);
    visit("stride", self.stride);
    visit("padding", self.padding);
    visit("dilation", self.dilation);
    visit("groups", self.groups);
    Precision::fields(self.precision, visit);
  }
  friend constexpr auto enumerator_names(Part) { return kPartNames; }
  Convolution with_sizes(const Dims& first, const Dims& second, const Dims& result) const;

  std::array<Part, 2> operands() const {
    return {computed == kImage ? kWeight : kImage, computed == kOutput ? kWeight : kOutput};
  }
  size_t rank() const { return stride.size(); }
  /// From the window's first tap to its last, along one of those axes.
  int64_t reach(size_t axis) const { return (sizes[kWeight][axis + 2] - 1) * dilation[axis] + 1; }

  /// The sizes that the image and the weight give the output. Throws if they do not fit.
  Dims output_sizes(std::string_view caller) const;
  /// Throws unless the operands and the result fit these attributes.
  void check(std::string_view caller, const Type& first, const Type& second,
             const Type& result) const;
};

/// Throws unless there are `rank` of them, each from `least` up to a bound that keeps their
/// products inside 64 bits.
void check_amounts(std::string_view caller, std::string_view name, const Dims& values, size_t rank,
                   int64_t least);

}  // namespace tarry::graph
