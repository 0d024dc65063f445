#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "executable/executable.pb.h"
#include "graph/dtype_table.h"

namespace tarry::runtime {

/// All that differs between two runs of an executable, as one block of words:
///
///   | 0 | arena | inputs ... | outputs ... | scalars ... |
using Frame = std::vector<graph::Word>;

inline constexpr uint32_t kZeroWord = 0;
inline constexpr uint32_t kArenaWord = 1;
inline constexpr uint32_t kFirstInputWord = 2;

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

/// Where the first element of a library call's operand or result lies.
struct TensorBinding {
  Binding buffer;
  /// In elements.
  Binding offset;
  int64_t element_bytes = 0;

  /// For each operand, and then each result.
  static std::vector<TensorBinding> of(const proto::Executable& executable,
                                       const proto::Executable::CustomCall& call);

  std::byte* in(std::span<const graph::Word> frame) const {
    return buffer.pointer_in<std::byte>(frame) + offset.in(frame)*element_bytes;
  }
};

}  // namespace tarry::runtime
