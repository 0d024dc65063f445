#pragma once

#include <array>
#include <span>
#include <string_view>

#include "graph/attributes.h"
#include "graph/shape_rules.h"

namespace tarry::graph {

/// Combines each element with all that come before it along an axis. A second operand is optional:
/// a bool of the same shape, which is true where the scan starts afresh.
///
/// Floats are combined in float64, and each result is rounded once. A product carries an exponent
/// of its own, so no partial product overflows or underflows. Sums and products of integers and
/// bools are int64. The extremes keep a NaN.
struct Scan {
  enum Combiner : uint8_t { kSum, kProd, kMax, kMin, kLogSumExp };

  Combiner combiner = kSum;
  int64_t axis = 0;

  Type result_type(std::string_view caller, std::span<const Type> operands) const;

  static void fields(auto& self, auto visit) {
    visit("combiner", self.combiner);
    visit("axis", self.axis);
  }
};

constexpr auto enumerator_names(Scan::Combiner) {
  return std::to_array<std::string_view>({"sum", "prod", "max", "min", "logsumexp"});
}

}  // namespace tarry::graph
