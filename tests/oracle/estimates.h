#pragma once

#include <span>
#include <vector>

#include "tests/oracle/interpreter.h"

namespace tarry::oracle {

/// What the interpreter gives, and how far from that a right result may lie.
struct Estimate {
  Dtype dtype;
  Value value;
  /// For each element. It is infinite where a rounding decides, as in a comparison of near ties.
  std::vector<double> error;

  bool admits(size_t element, graph::Word actual) const;
};

/// One for each output. No fixed tolerance suits an arbitrary graph, in which a cancellation or a
/// `floor` can make anything of a last bit. So each element carries a bound from node to node:
///
///   + - * / sqrt, conversions   add nothing, since every device rounds them alike
///   other functions             add a few units in the last place
///   sums and products           add what any order of their terms can
std::vector<Estimate> estimate(const graph::Graph& graph, std::span<const Value> inputs,
                               std::span<const graph::Word> scalars);

}  // namespace tarry::oracle
