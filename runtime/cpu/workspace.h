#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "executable/microkernels.h"
#include "graph/layout.h"

// How a thunk cuts up its work and its workspace.

namespace tarry::runtime::cpu {

using microkernels::kLineBytes;

constexpr int64_t count_of(int64_t length, int64_t each) { return (length + each - 1) / each; }
constexpr int64_t rounded_up(int64_t length, int64_t unit) { return count_of(length, unit) * unit; }

/// A step between rows: an odd number of cache lines, so that they fall in different sets.
constexpr int64_t pitch_for(int64_t bytes) { return rounded_up(bytes, kLineBytes) | kLineBytes; }

/// The length of the fewest equal blocks of at most `most`, rounded up to a multiple of `unit`.
constexpr int64_t even_block(int64_t length, int64_t most, int64_t unit = 1) {
  return rounded_up(count_of(length, count_of(length, std::max(most, unit))), unit);
}

/// One of the blocks of `each` that `length` comes in.
constexpr graph::Span block_of(int64_t number, int64_t each, int64_t length) {
  return {.begin = number * each, .end = std::min(length, (number + 1) * each)};
}

constexpr int64_t length_of(graph::Span span) { return span.end - span.begin; }

/// Hands out the parts of some memory as offsets, each at the start of a cache line.
class Partition {
 public:
  int64_t add(int64_t bytes) {
    return std::exchange(bytes_, bytes_ + rounded_up(bytes, kLineBytes));
  }
  int64_t bytes() const { return bytes_; }

 private:
  int64_t bytes_ = 0;
};

}  // namespace tarry::runtime::cpu
