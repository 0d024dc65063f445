#pragma once

// An op's attributes are a struct, whose `fields` gives each member its name:
//
//   static void fields(auto& self, auto visit) { visit("axis", self.axis); }
//
// A member is a bool, an int64_t, a Dims or an enum with `enumerator_names`. From
// that one list come the words that a graph hashes, and the names in stored graphs and in MLIR.

#include <array>
#include <bit>
#include <cstdint>
#include <span>
#include <string_view>
#include <type_traits>

#include "graph/dtype_table.h"
#include "tarry/dims.h"

namespace tarry::graph {

struct NoAttributes {
  static void fields(auto&, auto) {}
};

struct ConstantAttributes {
  Word value = 0;

  static void fields(auto& self, auto visit) { visit("value", self.value); }
};

struct OffsetAttributes {
  /// The offset is a multiple of this in every run.
  int64_t multiple = 0;

  static void fields(auto& self, auto visit) { visit("multiple", self.multiple); }
};

/// A Layout without its sizes, which are those of the elements that are read or written.
struct StridedAttributes {
  int64_t offset = 0;
  Dims strides;

  static void fields(auto& self, auto visit) {
    visit("offset", self.offset);
    visit("strides", self.strides);
  }
};

struct IndexedAttributes {
  int64_t axis = 0;

  static void fields(auto& self, auto visit) { visit("axis", self.axis); }
};

/// The axes `[first, last)` are reduced, and stay with size one.
struct ReductionAttributes {
  int64_t first = 0;
  int64_t last = 0;

  static void fields(auto& self, auto visit) {
    visit("first", self.first);
    visit("last", self.last);
  }
};

/// How a matmul, a convolution or attention computes. These are a matmul's only attributes.
struct Precision {
  /// The dtype that sums are kept in. The result has this dtype or the operands'.
  Dtype accumulator = kFloat32;
  /// Whether float32 operands may be rounded to TensorFloat-32.
  bool tf32 = false;

  static Precision of(Dtype operands, bool tf32) {
    return {.accumulator = widened(operands), .tf32 = tf32 && operands == kFloat32};
  }
  static void fields(auto& self, auto visit) {
    visit("accumulator", self.accumulator);
    visit("tf32", self.tf32);
  }
};

constexpr auto enumerator_names(Dtype) {
  std::array<std::string_view, kDtypes.size()> names;
  for (size_t i = 0; i < names.size(); ++i) names[i] = kDtypes[i].name;
  return names;
}

/// Calls `append` with the words of each field in order. A list starts with its length.
template <typename Attributes, typename Append>
[[gnu::always_inline]] inline void pack(const Attributes& attributes, Append append) {
  const auto append_one = [&](Word word) { append(std::span(&word, 1)); };
  Attributes::fields(attributes, [&]<typename T>(std::string_view, const T& field) {
    if constexpr (std::is_same_v<T, Dims>) {
      append_one(std::ssize(field));
      append(field);
    } else {
      append_one(static_cast<Word>(field));
    }
  });
}

/// The reverse.
template <typename Attributes>
Attributes unpack(const Word* words) {
  Attributes attributes;
  Attributes::fields(attributes, [&]<typename T>(std::string_view, T& field) {
    const Word first = *words++;
    if constexpr (std::is_same_v<T, Dims>) {
      field = std::span(words, first);
      words += first;
    } else {
      field = static_cast<T>(first);
    }
  });
  return attributes;
}

}  // namespace tarry::graph
