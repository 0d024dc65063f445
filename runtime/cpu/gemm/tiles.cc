#include "runtime/cpu/gemm/tiles.h"

#include <algorithm>
#include <array>
#include <utility>

#include "runtime/cpu/gemm/avx2.h"

namespace tarry::runtime::cpu::tiles {
namespace {

template <bool adds>
TARRY_AVX2 inline void put(float* to, const Vector& value) {
  vector_at(to) = adds ? vector_at(to) + value : value;
}

/// Of a square of one vector's width.
template <bool adds>
[[gnu::always_inline]] TARRY_AVX2 inline void transpose(const float* from, int64_t from_step,
                                                        float* to, int64_t to_step) {
  // The loads cross the halves of the registers, which no shuffle then has to.
#pragma GCC unroll 2
  for (int half = 0; half < 2; ++half) {
    Vector rows[4];
#pragma GCC unroll 4
    for (int i = 0; i < 4; ++i) {
      rows[i] = __builtin_shufflevector(
          *reinterpret_cast<const Half*>(from + i * from_step + 4 * half),
          *reinterpret_cast<const Half*>(from + (i + 4) * from_step + 4 * half), 0, 1, 2, 3, 4, 5,
          6, 7);
    }
    const Vector a = __builtin_shufflevector(rows[0], rows[1], 0, 8, 1, 9, 4, 12, 5, 13);
    const Vector b = __builtin_shufflevector(rows[2], rows[3], 0, 8, 1, 9, 4, 12, 5, 13);
    const Vector c = __builtin_shufflevector(rows[0], rows[1], 2, 10, 3, 11, 6, 14, 7, 15);
    const Vector d = __builtin_shufflevector(rows[2], rows[3], 2, 10, 3, 11, 6, 14, 7, 15);
    float* first = to + 4 * half * to_step;
    put<adds>(first, __builtin_shufflevector(a, b, 0, 1, 8, 9, 4, 5, 12, 13));
    put<adds>(first + to_step, __builtin_shufflevector(a, b, 2, 3, 10, 11, 6, 7, 14, 15));
    put<adds>(first + 2 * to_step, __builtin_shufflevector(c, d, 0, 1, 8, 9, 4, 5, 12, 13));
    put<adds>(first + 3 * to_step, __builtin_shufflevector(c, d, 2, 3, 10, 11, 6, 7, 14, 15));
  }
}

template <bool adds>
[[gnu::always_inline]] TARRY_AVX2 inline void move(Matrix from, int64_t rows, int64_t columns,
                                                   float* to, int64_t pitch) {
  const int64_t step = from.layout.leading;
  const int64_t whole_rows = from.layout.transposed ? rows / kLanes * kLanes : rows;
  const int64_t whole_columns = columns / kLanes * kLanes;
  if (from.layout.transposed) {
    for (int64_t j = 0; j < whole_columns; j += kLanes) {
      for (int64_t i = 0; i < whole_rows; i += kLanes)
        transpose<adds>(from.first + j * step + i, step, to + i * pitch + j, pitch);
    }
  } else {
    for (int64_t i = 0; i < rows; ++i) {
      for (int64_t j = 0; j < whole_columns; j += kLanes)
        put<adds>(to + i * pitch + j, vector_at(from.first + i * step + j));
    }
  }
  for (int64_t i = whole_columns == columns ? whole_rows : 0; i < rows; ++i) {
    for (int64_t j = i < whole_rows ? whole_columns : 0; j < columns; ++j) {
      const float value = *from.from(i, j).first;
      to[i * pitch + j] = adds ? to[i * pitch + j] + value : value;
    }
  }
}

template <int64_t width>
TARRY_AVX2 void pack(Matrix from, int64_t depth, int64_t columns, float* panels) {
  const int64_t whole = columns / width * width;
  // A few rows at a time, where going down a whole panel would touch a page for every load.
  const int64_t step = from.layout.transposed ? depth : kLanes;
  for (int64_t k = 0; k < depth; k += step) {
    for (int64_t j = 0; j < whole; j += width) {
      move<false>(from.from(k, j), std::min(step, depth - k), width, panels + j * depth + k * width,
                  width);
    }
  }
  if (whole == columns) return;
  std::fill_n(panels + whole * depth, width * depth, 0.0F);
  copy(from.from(0, whole), depth, columns - whole, panels + whole * depth, width);
}

/// Hides how a value was computed. Otherwise the compiler finds each row's address from the last
/// one's, and that chain of additions takes as long as the products.
template <typename T>
T opaque(T value) {
  asm("" : "+r"(value));
  return value;
}

/// How a strip's operands lie. Each has code of its own.
enum class Lie : uint8_t {
  /// The elements of each row of lhs are consecutive, and rhs is packed.
  kPacked,
  kStrided,
  kListed,
};

template <int rows, int vectors, Lie lie>
TARRY_AVX2 void multiply_strip(const Strip& strip) {
  constexpr bool packed = lie == Lie::kPacked;
  constexpr bool listed = lie == Lie::kListed;
  constexpr int64_t kWidth = vectors * kLanes;
  const int64_t depth_step = packed || listed ? 1 : strip.lhs.column_step();
  const int64_t rhs_step = packed ? kWidth : strip.rhs_step;
  const int64_t result_step = strip.result_step;
  const int64_t end = strip.depth * depth_step;
  const float* lhs[rows];
#pragma GCC unroll 8
  for (int i = 0; i < rows; ++i) {
    lhs[i] = opaque(strip.lhs_starts != nullptr ? strip.lhs.first + strip.lhs_starts[i]
                                                : strip.lhs.from(i, 0).first);
  }

  for (int64_t tile = 0; tile < strip.tiles; ++tile) {
    float* const result = strip.result + tile * kWidth;
    for (int64_t i = 0; i < strip.later_rows; ++i)
      __builtin_prefetch(strip.later + i * rhs_step + tile * kWidth, 0, 2);
    // A shallow tile ends before its own part of the result could arrive.
    const int64_t wanted = std::min(tile + (strip.depth < 64 ? 2 : 0), strip.tiles - 1);
#pragma GCC unroll 8
    for (int i = 0; i < rows; ++i)
      __builtin_prefetch(strip.result + i * result_step + (wanted + 1) * kWidth - 1, 1);

    const float* rhs = strip.rhs + tile * strip.panel_step;
    for (int64_t k = 0; k != end;) {
      const bool adds = strip.adds || k != 0;
      Vector sums[rows][vectors] = {};
#pragma GCC unroll 4
      for (const int64_t stop = std::min(k + kLongestChain * depth_step, end); k != stop;
           k = packed || listed ? k + 1 : opaque(k + depth_step), rhs += listed ? 0 : rhs_step) {
        const float* row = listed ? rhs + strip.rhs_starts[k] : rhs;
#pragma GCC unroll 16
        for (int i = 0; i < rows * vectors; ++i)
          sums[i / vectors][i % vectors] +=
              lhs[i / vectors][k] * vector_at(row + i % vectors * kLanes);
      }
#pragma GCC unroll 16
      for (int i = 0; i < rows * vectors; ++i) {
        float* to = result + i / vectors * result_step + i % vectors * kLanes;
        const Vector& sum = sums[i / vectors][i % vectors];
        adds ? put<true>(to, sum) : put<false>(to, sum);
      }
    }
  }
}

template <int vectors, Lie lie, int... fewer>
constexpr auto by_rows(std::integer_sequence<int, fewer...>) {
  return std::array{multiply_strip<fewer + 1, vectors, lie>...};
}

/// Of the next of some strips, of which the last three share what is left evenly.
int64_t next_height(int64_t left, int64_t most) {
  if (left > 2 * most) return std::min(most, (left + 2) / 3);
  return left > most ? (left + 1) / 2 : left;
}

template <int count>
TARRY_AVX2 void add_some_dots(const float* rows, const int32_t* starts, const float* other,
                              int64_t length, float* sums, int64_t sums_step) {
  Vector lanes[count] = {};
  const int64_t whole = length / kLanes * kLanes;
  for (int64_t k = 0; k < whole; k += kLanes) {
#pragma GCC unroll 8
    for (int i = 0; i < count; ++i)
      lanes[i] += vector_at(rows + starts[i] + k) * vector_at(other + k);
  }
#pragma GCC unroll 8
  for (int i = 0; i < count; ++i) {
    Vector v = lanes[i] + __builtin_shufflevector(lanes[i], lanes[i], 4, 5, 6, 7, 0, 1, 2, 3);
    v += __builtin_shufflevector(v, v, 2, 3, 0, 1, 6, 7, 4, 5);
    float sum = v[0] + v[1];
    for (int64_t k = whole; k < length; ++k) sum += rows[starts[i] + k] * other[k];
    sums[i * sums_step] += sum;
  }
}

template <int... fewer>
constexpr auto dots_by_count(std::integer_sequence<int, fewer...>) {
  return std::array{add_some_dots<fewer + 1>...};
}

TARRY_AVX2 void move_any(bool adds, Matrix from, int64_t rows, int64_t columns, float* to,
                         int64_t pitch) {
  adds ? move<true>(from, rows, columns, to, pitch) : move<false>(from, rows, columns, to, pitch);
}

}  // namespace

void multiply(const Strip& strip) {
  constexpr auto kCounts = std::make_integer_sequence<int, kRows>();
  static constexpr auto kPacked = by_rows<2, Lie::kPacked>(kCounts);
  static constexpr auto kStrided = by_rows<2, Lie::kStrided>(kCounts);
  static constexpr auto kListed = by_rows<2, Lie::kListed>(kCounts);
  const bool packed = !strip.lhs.layout.transposed && strip.rhs_step == kColumns;
  (strip.rhs_starts != nullptr ? kListed : packed ? kPacked : kStrided)[strip.rows - 1](strip);
}

void multiply_all(Strip strip) {
  // Few rows take tiles of twice the width, so as to have enough sums under way.
  static constexpr auto kWide = by_rows<4, Lie::kListed>(std::make_integer_sequence<int, 2>());
  if (strip.rhs_starts != nullptr && strip.rows <= std::ssize(kWide)) {
    Strip wide = strip;
    wide.tiles /= 2;
    wide.panel_step *= 2;
    kWide[strip.rows - 1](wide);
    strip.rhs += wide.tiles * wide.panel_step;
    strip.result += wide.tiles * 2 * kColumns;
    strip.tiles %= 2;
  }
  for (int64_t left = strip.rows; left > 0; left -= strip.rows) {
    strip.rows = next_height(left, kRows);
    multiply(strip);
    strip.result += strip.rows * strip.result_step;
    if (strip.lhs_starts != nullptr) {
      strip.lhs_starts += strip.rows;
    } else {
      strip.lhs = strip.lhs.from(strip.rows, 0);
    }
  }
}

void multiply_narrow(const Strip& strip) {
  static constexpr auto kByRows =
      by_rows<1, Lie::kStrided>(std::make_integer_sequence<int, kNarrowRows>());
  kByRows[strip.rows - 1](strip);
}

void add_dots(const float* rows, std::span<const int32_t> starts, const float* other,
              int64_t length, float* sums, int64_t sums_step) {
  static constexpr auto kByCount = dots_by_count(std::make_integer_sequence<int, kNarrowRows>());
  for (int64_t top = 0, count = 0; top < std::ssize(starts); top += count) {
    count = next_height(std::ssize(starts) - top, kNarrowRows);
    kByCount[count - 1](rows, &starts[top], other, length, sums + top * sums_step, sums_step);
  }
}

void copy(Matrix from, int64_t rows, int64_t columns, float* to, int64_t pitch) {
  move_any(/*adds=*/false, from, rows, columns, to, pitch);
}

void add(Matrix from, int64_t rows, int64_t columns, float* to, int64_t pitch) {
  move_any(/*adds=*/true, from, rows, columns, to, pitch);
}

void pack_panels(Matrix from, int64_t depth, int64_t columns, float* panels, int64_t width) {
  (width == kColumns ? pack<kColumns> : pack<kLanes>)(from, depth, columns, panels);
}

}  // namespace tarry::runtime::cpu::tiles
