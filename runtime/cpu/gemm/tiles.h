#pragma once

#include <cstdint>
#include <span>

#include "graph/matrix_layout.h"

// The inner loops of a float32 matmul, for AVX2.

namespace tarry::runtime::cpu::tiles {

inline constexpr int64_t kLanes = 8;
/// A tile's sums take 12 of the 16 registers. One of half the width has 8 rows.
inline constexpr int64_t kRows = 6;
inline constexpr int64_t kColumns = 2 * kLanes;
inline constexpr int64_t kNarrowRows = 8;
/// Of additions in a register. At twice this, GPT-2's logits stray by more than 1e-3.
inline constexpr int64_t kLongestChain = 128;
/// Of a packed block.
inline constexpr int64_t kDepth = 256;
/// Of packed rows: a cache line longer than it need be, so that they fall in different sets.
inline constexpr int64_t kPitch = kDepth + 16;

/// To whole tiles, which are also whole cache lines.
constexpr int64_t padded(int64_t count) { return (count + kColumns - 1) / kColumns * kColumns; }
/// A step between arrays: an odd number of cache lines, so that they fall in different sets.
constexpr int64_t spaced(int64_t elements) { return padded(elements) | kColumns; }

struct Matrix {
  const float* first;
  graph::MatrixLayout layout;

  int64_t row_step() const { return layout.transposed ? 1 : layout.leading; }
  int64_t column_step() const { return layout.transposed ? layout.leading : 1; }
  /// The part from that row and column on.
  Matrix from(int64_t row, int64_t column) const {
    return {first + row * row_step() + column * column_step(), layout};
  }
  Matrix transposed() const { return {first, {!layout.transposed, layout.leading}}; }
};

/// A few rows of the result, in tiles from left to right.
struct Strip {
  Matrix lhs;
  /// The rows of a tile's panel are `rhs_step` apart, and panels `panel_step`.
  const float* rhs;
  int64_t rhs_step;
  int64_t panel_step;
  float* result;
  int64_t result_step;
  int64_t rows;
  int64_t tiles;
  int64_t depth;
  bool adds;
  /// Rows of rhs to fetch alongside, so that memory works while the tiles are computed.
  const float* later;
  int64_t later_rows;
  /// For an operand whose rows are not evenly spaced: where each one starts. Then its elements
  /// are consecutive, and so are those of lhs.
  const int32_t* lhs_starts;
  const int32_t* rhs_starts;
};

/// For up to kRows rows.
void multiply(const Strip& strip);
/// For any number of rows, in strips of about the same height: a low one waits for its own sums.
void multiply_all(Strip strip);
/// For up to kNarrowRows rows, in tiles that are kLanes wide.
void multiply_narrow(const Strip& strip);

/// For each listed row, adds its dot product with `other` to one of `sums`.
void add_dots(const float* rows, std::span<const int32_t> starts, const float* other,
              int64_t length, float* sums, int64_t sums_step);

/// Copies or adds a part of a matrix into rows that are `pitch` apart.
void copy(Matrix from, int64_t rows, int64_t columns, float* to, int64_t pitch);
void add(Matrix from, int64_t rows, int64_t columns, float* to, int64_t pitch);
/// Into panels that are `width` wide, the last of them padded with zeros.
void pack_panels(Matrix from, int64_t depth, int64_t columns, float* panels, int64_t width);

}  // namespace tarry::runtime::cpu::tiles
