#pragma once

#include <cstdint>
#include <vector>

#include "graph/hash.h"
#include "support/lru_cache.h"

namespace tarry::lowering {

/// For each number of a kernel: the value that is compiled into it, or kArgument.
using Pattern = std::vector<int64_t>;
inline constexpr int64_t kArgument = INT64_MIN;

/// Which numbers of a kernel have been seen to vary. A *family* is the kernels that differ only in
/// their numbers.
///
///   asked for     known                     answer
///   [20, 768]                               [20, 768]
///   [31, 768]     [20, 768]                 [?, 768]      the nearest, opened where they differ
///   [57, 768]     [20, 768], [?, 768]       [?, 768]
///   [20, 768]     [20, 768], [?, 768]       [20, 768]     the one with the most constants
class SizeHistory {
 public:
  Pattern pattern_for(const graph::Hash& family, const Pattern& exact);
  void add(const graph::Hash& family, const Pattern& pattern);

 private:
  static constexpr int64_t kMaxFamilies = 8192;

  /// The oldest pattern comes first.
  LruCache<graph::Hash, std::vector<Pattern>> families_{kMaxFamilies};
};

}  // namespace tarry::lowering
