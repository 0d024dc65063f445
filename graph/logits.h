#pragma once

#include <cstdint>

#include "graph/layout.h"

namespace tarry::graph {

/// Whether a matmul of these operands has the shape of a language model's head: its result is
/// large, and several times as wide as its left operand. It pays to compute that a few rows at a
/// time.
inline bool may_make_logits(const Dims& lhs, const Dims& rhs) {
  constexpr int64_t kLeastRows = 1024;
  constexpr int64_t kLeastElements = int64_t{1} << 22;
  return lhs.size() == 2 && lhs[0] >= kLeastRows && rhs[1] > 4 * rhs[0] &&
         lhs[0] * rhs[1] >= kLeastElements;
}

}  // namespace tarry::graph
