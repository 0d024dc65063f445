#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "graph/attributes.h"
#include "graph/shape_rules.h"

namespace tarry::graph {

/// `dropout(softmax(scale * query key^T + mask)) value`, for each sample and head.
///
///   query  [samples, heads, queries, depth]
///   key    [samples, shared heads, keys, depth]     each serves `heads / shared heads` in a row
///   value  [samples, shared heads, keys, width]
///   mask   [samples, heads, queries, keys]          optional; a bool hides where it is false
///
/// A query that sees no key gives zeros. Which weights dropout keeps depends only on the seed, the
/// counter, the rate, the types of the query, key and value, and the device. Unless a library runs
/// it, they are those where `rand` of the mask's shape would be at least the rate.
struct Attention {
  /// The scale, rate, seed and counter have no axes. The mask follows the last that is there. The
  /// scale has the accumulator's dtype, and a mask may have it too.
  enum Operand : uint8_t { kQuery, kKey, kValue, kScale, kRate, kSeed, kCounter, kGradient };

  /// Query i sees the keys up to i.
  bool causal = false;
  bool drops = false;

  /// It takes the result's gradient, and gives those of the query, the key, the value and, if
  /// there is one that is not bool, the mask.
  bool backward = false;
  Precision precision;

  size_t mask_operand() const { return backward ? kGradient + 1 : kGradient; }
  std::vector<Type> result_types(std::string_view caller, std::span<const Type> operands) const;

  static void fields(auto& self, auto visit) {
    visit("causal", self.causal);
    visit("drops", self.drops);
    visit("backward", self.backward);
    Precision::fields(self.precision, visit);
  }
};

}  // namespace tarry::graph
