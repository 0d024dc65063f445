// Goto's scheme, with the rows of the result innermost but one:
//
//   for each block of columns, and of the depth    pack that block of rhs; it stays in L2
//     for each block of rows                       pack that block of lhs
//       for each 6 rows                            they stay in L1
//         for each 16 columns                      12 vectors of sums stay in registers

#include "runtime/cpu/tiled_product.h"

#include <algorithm>
#include <array>

#ifdef __x86_64__
#define TARRY_AVX2 [[gnu::target("avx2,fma")]]
#else
#define TARRY_AVX2
#endif

namespace tarry::runtime::cpu {
namespace {

using Operand = TiledProduct::Operand;
using Vector [[gnu::vector_size(32), gnu::aligned(4), gnu::may_alias]] = float;

constexpr int64_t kLanes = sizeof(Vector) / sizeof(float);
constexpr int64_t kTileRows = TiledProduct::kTileRows;
constexpr int64_t kTileColumns = TiledProduct::kTileColumns;
constexpr int64_t kBlockRows = 48;
constexpr int64_t kBlockColumns = 256;
constexpr int64_t kBlockDepth = 256;
/// A cache line longer than it need be, so that packed rows fall in different sets.
constexpr int64_t kRowPitch = kBlockDepth + 16;

Vector& vector_at(float* first) { return *reinterpret_cast<Vector*>(first); }
const Vector& vector_at(const float* first) { return *reinterpret_cast<const Vector*>(first); }

/// Copies a square of one vector's width, with its rows as columns.
TARRY_AVX2 inline void transpose(const float* from, int64_t from_stride, float* to,
                                 int64_t to_stride) {
  Vector rows[kLanes];
  Vector mixed[kLanes];
  for (int i = 0; i < kLanes; ++i) rows[i] = vector_at(from + i * from_stride);
  for (int i = 0; i < kLanes; i += 2) {
    mixed[i] = __builtin_shufflevector(rows[i], rows[i + 1], 0, 8, 1, 9, 4, 12, 5, 13);
    mixed[i + 1] = __builtin_shufflevector(rows[i], rows[i + 1], 2, 10, 3, 11, 6, 14, 7, 15);
  }
  for (int i = 0; i < kLanes; i += 2) {
    const int pair = i / 4 * 4 + i / 2 % 2;
    rows[i] = __builtin_shufflevector(mixed[pair], mixed[pair + 2], 0, 1, 8, 9, 4, 5, 12, 13);
    rows[i + 1] = __builtin_shufflevector(mixed[pair], mixed[pair + 2], 2, 3, 10, 11, 6, 7, 14, 15);
  }
  for (int i = 0; i < 4; ++i) {
    vector_at(to + i * to_stride) =
        __builtin_shufflevector(rows[i], rows[i + 4], 0, 1, 2, 3, 8, 9, 10, 11);
    vector_at(to + (i + 4) * to_stride) =
        __builtin_shufflevector(rows[i], rows[i + 4], 4, 5, 6, 7, 12, 13, 14, 15);
  }
}

/// Copies a part of an operand into rows that are `pitch` apart.
TARRY_AVX2 inline void pack(Operand from, int64_t rows, int64_t columns, float* to, int64_t pitch) {
  const int64_t stride = from.layout.leading;
  const int64_t whole_rows = from.layout.transposed ? rows / kLanes * kLanes : rows;
  const int64_t whole_columns = columns / kLanes * kLanes;
  if (from.layout.transposed) {
    for (int64_t j = 0; j < whole_columns; j += kLanes) {
      for (int64_t i = 0; i < whole_rows; i += kLanes)
        transpose(from.first + j * stride + i, stride, to + i * pitch + j, pitch);
    }
  } else {
    for (int64_t i = 0; i < rows; ++i) {
      for (int64_t j = 0; j < whole_columns; j += kLanes)
        vector_at(to + i * pitch + j) = vector_at(from.first + i * stride + j);
    }
  }
  for (int64_t i = whole_columns == columns ? whole_rows : 0; i < rows; ++i) {
    for (int64_t j = i < whole_rows ? whole_columns : 0; j < columns; ++j)
      to[i * pitch + j] = *from.from(i, j).first;
  }
}

/// Into panels of one tile's width, the last of them padded with zeros.
TARRY_AVX2 void pack_panels(Operand rhs, int64_t depth, int64_t columns, float* panels) {
  if (const int64_t whole = columns / kTileColumns * kTileColumns; whole < columns) {
    std::fill_n(panels + whole * depth, kTileColumns * depth, 0.0F);
  }
  // A few rows at a time, where going down a whole panel would touch a page for every load.
  const int64_t step = rhs.layout.transposed ? depth : kLanes;
  for (int64_t k = 0; k < depth; k += step) {
    for (int64_t j = 0; j < columns; j += kTileColumns) {
      pack(rhs.from(k, j), std::min(step, depth - k), std::min(kTileColumns, columns - j),
           panels + j * depth + k * kTileColumns, kTileColumns);
    }
  }
}

template <int rows>
TARRY_AVX2 void multiply_tile(const float* lhs, const float* panel, int64_t depth, float* result,
                              int64_t stride, bool adds) {
  Vector sums[rows][2] = {};
#pragma GCC unroll 6
  for (int i = 0; i < rows; ++i) __builtin_prefetch(result + i * stride + kTileColumns - 1, 1);
#pragma GCC unroll 4
  for (int64_t k = 0; k < depth; ++k) {
    const Vector left = vector_at(panel + k * kTileColumns);
    const Vector right = vector_at(panel + k * kTileColumns + kLanes);
#pragma GCC unroll 6
    for (int i = 0; i < rows; ++i) {
      sums[i][0] += lhs[i * kRowPitch + k] * left;
      sums[i][1] += lhs[i * kRowPitch + k] * right;
    }
  }
#pragma GCC unroll 12
  for (int i = 0; i < 2 * rows; ++i) {
    Vector& to = vector_at(result + i / 2 * stride + i % 2 * kLanes);
    to = adds ? to + sums[i / 2][i % 2] : sums[i / 2][i % 2];
  }
}

/// One tile's rows, by every panel.
void multiply_rows(const float* lhs, const float* panels, const TiledProduct& part) {
  static constexpr std::array kByRows = {multiply_tile<1>, multiply_tile<2>, multiply_tile<3>,
                                         multiply_tile<4>, multiply_tile<5>, multiply_tile<6>};
  const auto multiply = kByRows[part.rows - 1];
  int64_t j = 0;
  for (; j + kTileColumns <= part.columns; j += kTileColumns) {
    multiply(lhs, panels + j * part.depth, part.depth, part.result + j, part.result_stride,
             part.accumulate);
  }
  if (j == part.columns) return;
  std::array<float, kTileRows * kTileColumns> tile;
  multiply(lhs, panels + j * part.depth, part.depth, tile.data(), kTileColumns, /*adds=*/false);
  for (int64_t i = 0; i < part.rows; ++i) {
    float* row = part.result + i * part.result_stride;
    for (int64_t edge = j; edge < part.columns; ++edge)
      row[edge] = (part.accumulate ? row[edge] : 0) + tile[i * kTileColumns + edge - j];
  }
}

/// The length of the fewest equal blocks of at most `most`, rounded up to a multiple of `unit`.
int64_t even_share(int64_t length, int64_t most, int64_t unit) {
  const int64_t blocks = (length + most - 1) / most;
  return (length + blocks * unit - 1) / (blocks * unit) * unit;
}

TARRY_AVX2 void multiply_blocks(const TiledProduct& whole, float* panels, float* packed_rows) {
  const int64_t block_columns = even_share(whole.columns, kBlockColumns, kTileColumns);
  const int64_t block_depth = even_share(whole.depth, kBlockDepth, kLanes);
  TiledProduct part = whole;
  for (int64_t j = 0; j < whole.columns; j += block_columns) {
    part.columns = std::min(block_columns, whole.columns - j);
    for (int64_t k = 0; k < whole.depth; k += block_depth) {
      part.depth = std::min(block_depth, whole.depth - k);
      part.accumulate = whole.accumulate || k > 0;
      pack_panels(whole.rhs.from(k, j), part.depth, part.columns, panels);
      for (int64_t top = 0; top < whole.rows; top += kBlockRows) {
        const int64_t rows = std::min(kBlockRows, whole.rows - top);
        pack(whole.lhs.from(top, k), rows, part.depth, packed_rows, kRowPitch);
        for (int64_t i = 0; i < rows; i += kTileRows) {
          part.rows = std::min(kTileRows, rows - i);
          part.result = whole.result + (top + i) * whole.result_stride + j;
          multiply_rows(packed_rows + i * kRowPitch, panels, part);
        }
      }
    }
  }
}

}  // namespace

bool TiledProduct::is_supported() {
#ifdef __x86_64__
  return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
#else
  return false;
#endif
}

bool TiledProduct::beats_library() {
#ifdef __x86_64__
  return is_supported() && !__builtin_cpu_supports("avx512f");
#else
  return false;
#endif
}

int64_t TiledProduct::scratch_bytes() const {
  const int64_t panels = (std::min(columns, kBlockColumns) + kTileColumns - 1) / kTileColumns;
  return (std::min(rows, kBlockRows) * kRowPitch +
          panels * kTileColumns * std::min(depth, kBlockDepth)) *
         int64_t{sizeof(float)};
}

void TiledProduct::run(std::byte* scratch) const {
  auto* packed_rows = reinterpret_cast<float*>(scratch);
  multiply_blocks(*this, packed_rows + std::min(rows, kBlockRows) * kRowPitch, packed_rows);
}

}  // namespace tarry::runtime::cpu
