#pragma once

#include <cstddef>
#include <cstdint>

namespace tarry::lowering {

/// Bounds a kernel's compile time and the registers that it needs.
inline constexpr size_t kMaxFusedOps = 128;

/// How much a target does to keep values out of memory.
struct FusionOptions {
  /// How many operations the target does, unnoticed, while it moves a byte. A fusion repeats the
  /// elementwise ops that cost less than reading their results.
  int operations_per_byte = 0;
  /// A fusion of fewer elements repeats none, because its operands stay in the cache.
  int64_t least_to_recompute = 0;
  /// Whether an op that both a row's and a column's reduction read goes with the row's.
  bool prefers_rows = false;
  /// The library calls that an op may wait through, with its operands, to join its one consumer.
  int calls_waited = 0;
};

}  // namespace tarry::lowering
