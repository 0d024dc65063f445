#pragma once

#include <bit>
#include <cstdint>
#include <span>
#include <vector>

#include "graph/dtype_table.h"
#include "runtime/executable.pb.h"

namespace tarry::runtime {

/// All that differs between two runs of an executable, as one block of words:
///
///   | 0 | arena | statuses | inputs ... | outputs ... | scalars ... |
using Frame = std::vector<graph::Word>;

inline constexpr uint32_t kZeroWord = 0;
inline constexpr uint32_t kArenaWord = 1;
inline constexpr uint32_t kStatusesWord = 2;
inline constexpr uint32_t kFirstInputWord = 3;

/// An argument of a step, resolved at load time to a word of the frame plus a constant.
struct Binding {
  uint32_t word = kZeroWord;
  int64_t plus = 0;

  static Binding of(const proto::Executable& executable,
                    const proto::Executable::Argument& argument);

  graph::Word in(std::span<const graph::Word> frame) const { return frame[word] + plus; }
  template <typename T>
  T* pointer_in(std::span<const graph::Word> frame) const {
    return std::bit_cast<T*>(in(frame));
  }
};

}  // namespace tarry::runtime
