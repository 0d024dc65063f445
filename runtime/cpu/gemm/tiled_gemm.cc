// Most matmuls go by Goto's scheme:
//
//   for each block of columns, and of the depth    pack that block of rhs; it stays in L2
//     for each block of rows                       pack that block of lhs, if it is transposed
//       for each strip of 6 rows                   they stay in L1
//         for each 16 columns                      12 vectors of sums stay in registers
//
// An operand that is small, or used only a few times, is read where it lies. So is lhs, in long
// runs, if there are few columns. Few rows by a transposed rhs are that case turned over, so that
// the weight of a small batch is never packed.

#include "runtime/cpu/gemm/tiled_gemm.h"

#include <algorithm>
#include <array>

#include <llvm/Support/MathExtras.h>

namespace tarry::runtime::cpu {
namespace {

using tiles::kColumns;
using tiles::kLanes;
using tiles::kRows;
using tiles::Matrix;

constexpr int64_t kBlockRows = 48;
/// Of a block of rhs: half of L2.
constexpr int64_t kBlockElements = 65536;
/// Up to this many rows or columns, packing the other operand costs more than it saves.
constexpr int64_t kFew = 32;
/// What stays in L1, however its rows lie.
constexpr int64_t kSmallElements = 8192;
/// A large rhs under this many rows is bound by memory, and is read a few whole rows at a time.
constexpr int64_t kStreamedRows = 16;
constexpr int64_t kStreamedElements = 1 << 17;
constexpr int64_t kStreams = 8;

int64_t pieces(int64_t length, int64_t each) { return llvm::divideCeilSigned(length, each); }

/// The length of the fewest equal blocks of at most `most`, rounded up to a multiple of `unit`.
int64_t even_share(int64_t length, int64_t most, int64_t unit) {
  return pieces(length, pieces(length, most) * unit) * unit;
}

class Blocks {
 public:
  explicit Blocks(const TiledGemm& matmul) : p_(matmul) {
    const int64_t reach = p_.depth * p_.rhs.layout.leading;
    const bool crosses_lhs = p_.lhs.layout.transposed && p_.depth > kColumns;
    packs_rhs_ =
        p_.rhs.layout.transposed || (p_.rows > kFew && (reach > kSmallElements || crosses_lhs));
    packs_lhs_ = packs_rhs_ && p_.lhs.layout.transposed && p_.depth > kStreams;
    streams_ = !packs_rhs_ && p_.rows <= kStreamedRows && reach > kStreamedElements;
    depth_ = even_share(p_.depth, streams_ ? kStreams : tiles::kDepth, kLanes);
    columns_ = even_share(p_.columns, kBlockElements / depth_ / kColumns * kColumns, kColumns);
  }

  int64_t scratch_elements() const {
    return row_elements() + depth_ * (packs_rhs_ ? columns_ : kColumns);
  }

  void run(float* scratch) {
    rows_ = scratch;
    panels_ = scratch + row_elements();
    for (int64_t j = 0; j < p_.columns; j += columns_) {
      for (int64_t k = 0; k < p_.depth; k += depth_) multiply(block_at(k, j));
      if (!streams_) continue;
      (p_.accumulate ? tiles::add : tiles::copy)({scratch, {.leading = pitch()}}, p_.rows,
                                                 block_at(0, j).columns, p_.result + j,
                                                 p_.result_stride);
    }
  }

 private:
  struct Block {
    int64_t k;
    int64_t j;
    int64_t depth;
    int64_t columns;
  };

  int64_t row_elements() const {
    if (streams_) return p_.rows * pitch();
    return packs_lhs_ ? kBlockRows * tiles::kPitch : 0;
  }

  int64_t pitch() const { return columns_ + kColumns; }

  Block block_at(int64_t k, int64_t j) const {
    return {k, j, std::min(depth_, p_.depth - k), std::min(columns_, p_.columns - j)};
  }

  void multiply(const Block& block) const {
    const Matrix rhs = p_.rhs.from(block.k, block.j);
    const int64_t whole = block.columns / kColumns * kColumns;
    const int64_t first_packed = packs_rhs_ ? 0 : whole;
    tiles::pack_panels(rhs.from(0, first_packed), block.depth, block.columns - first_packed,
                       panels_, kColumns);
    tiles::Strip strip{.rhs = packs_rhs_ ? panels_ : rhs.first,
                       .rhs_step = packs_rhs_ ? kColumns : rhs.layout.leading,
                       .panel_step = packs_rhs_ ? kColumns * block.depth : kColumns,
                       .result_step = streams_ ? pitch() : p_.result_stride,
                       .tiles = whole / kColumns,
                       .depth = block.depth,
                       .adds = (p_.accumulate && !streams_) || block.k > 0};
    const int64_t each_fetches = pieces(depth_, pieces(p_.rows, kRows));
    int64_t fetched = block.k + depth_;
    for (int64_t top = 0; top < p_.rows; top += kBlockRows) {
      const int64_t rows = std::min(kBlockRows, p_.rows - top);
      Matrix lhs = p_.lhs.from(top, block.k);
      if (packs_lhs_) {
        tiles::copy(lhs, rows, block.depth, rows_, tiles::kPitch);
        lhs = {rows_, {.leading = tiles::kPitch}};
      }
      for (int64_t i = 0; i < rows; i += strip.rows) {
        // Eight rows are two strips of four, since a strip of two would wait for its own sums.
        strip.rows = even_share(rows - i, kRows, 1);
        strip.lhs = lhs.from(i, 0);
        strip.result =
            streams_ ? rows_ + i * pitch() : p_.result + (top + i) * p_.result_stride + block.j;
        if (streams_) {
          strip.later = p_.rhs.from(fetched, block.j).first;
          strip.later_rows = std::min(each_fetches, p_.depth - fetched);
          fetched += each_fetches;
        }
        tiles::multiply(strip);
        if (whole < block.columns)
          multiply_edge(strip, panels_ + (whole - first_packed) * block.depth,
                        block.columns - whole);
      }
    }
  }

  /// For the columns after a strip's last whole tile.
  static void multiply_edge(const tiles::Strip& strip, const float* panel, int64_t columns) {
    std::array<float, kRows * kColumns> sums;
    tiles::multiply({.lhs = strip.lhs,
                     .rhs = panel,
                     .rhs_step = kColumns,
                     .result = sums.data(),
                     .result_step = kColumns,
                     .rows = strip.rows,
                     .tiles = 1,
                     .depth = strip.depth});
    (strip.adds ? tiles::add : tiles::copy)({sums.data(), {.leading = kColumns}}, strip.rows,
                                            columns, strip.result + strip.tiles * kColumns,
                                            strip.result_step);
  }

  const TiledGemm& p_;
  bool packs_rhs_ = false;
  bool packs_lhs_ = false;
  /// Its sums are then kept in the scratch memory, where no other thread shares their lines.
  bool streams_ = false;
  int64_t depth_ = 0;
  int64_t columns_ = 0;
  /// Those of lhs, or the sums.
  float* rows_ = nullptr;
  float* panels_ = nullptr;
};

/// A tall operand, whose rows are read once and in order, by a narrow one that is packed.
class Columns {
 public:
  static bool suits(const TiledGemm& p) {
    return is_turned(p) || (p.columns < kColumns && !p.lhs.layout.transposed);
  }

  explicit Columns(const TiledGemm& matmul)
      : p_(matmul),
        turned_(is_turned(p_)),
        tall_(turned_ ? p_.rhs.transposed() : p_.lhs),
        narrow_(turned_ ? p_.lhs.transposed() : p_.rhs),
        rows_(turned_ ? p_.columns : p_.rows),
        columns_(turned_ ? p_.rows : p_.columns),
        width_(columns_ <= kLanes ? kLanes : kColumns),
        padded_(pieces(columns_, width_) * width_),
        depth_(even_share(p_.depth, kBlockElements / padded_, kLanes)) {}

  int64_t scratch_elements() const { return padded_ * (kBlockRows + depth_); }

  void run(float* scratch) const {
    float* const sums = scratch;
    float* const panels = scratch + padded_ * kBlockRows;
    for (int64_t k = 0; k < p_.depth; k += depth_) {
      const int64_t depth = std::min(depth_, p_.depth - k);
      tiles::pack_panels(narrow_.from(k, 0), depth, columns_, panels, width_);
      const auto put = p_.accumulate || k > 0 ? tiles::add : tiles::copy;
      for (int64_t top = 0; top < rows_; top += kBlockRows) {
        const int64_t rows = std::min(kBlockRows, rows_ - top);
        multiply(tall_.from(top, k), rows, panels, depth, sums);
        const Matrix part{sums, {.transposed = turned_, .leading = padded_}};
        turned_ ? put(part, columns_, rows, p_.result + top, p_.result_stride)
                : put(part, rows, columns_, p_.result + top * p_.result_stride, p_.result_stride);
      }
    }
  }

 private:
  static bool is_turned(const TiledGemm& p) {
    return p.rhs.layout.transposed && p.rows <= kFew && p.rows < p.columns;
  }

  void multiply(Matrix tall, int64_t rows, const float* panels, int64_t depth, float* sums) const {
    const int64_t each = width_ == kLanes ? tiles::kNarrowRows : kRows;
    for (int64_t i = 0; i < rows; i += each) {
      (width_ == kLanes ? tiles::multiply_narrow
                        : tiles::multiply)({.lhs = tall.from(i, 0),
                                            .rhs = panels,
                                            .rhs_step = width_,
                                            .panel_step = width_ * depth,
                                            .result = sums + i * padded_,
                                            .result_step = padded_,
                                            .rows = std::min(each, rows - i),
                                            .tiles = padded_ / width_,
                                            .depth = depth});
    }
  }

  const TiledGemm& p_;
  bool turned_;
  Matrix tall_;
  Matrix narrow_;
  int64_t rows_;
  int64_t columns_;
  int64_t width_;
  int64_t padded_;
  int64_t depth_;
};

/// A deep product reaches its result in several parts, and a running total would round each of
/// them. So it is finished one patch at a time, in scratch memory that stays in the cache.
class Patches {
 public:
  static bool suits(const TiledGemm& p) { return p.accumulate && p.depth > tiles::kLongestChain; }

  explicit Patches(const TiledGemm& matmul)
      : p_(matmul),
        rows_(even_share(p_.rows, kPatchRows, kRows)),
        columns_(even_share(p_.columns, kPatchColumns, kColumns)) {}

  int64_t scratch_elements() const {
    int64_t most = 0;
    for_each([&](const TiledGemm& patch, int64_t, int64_t) {
      most = std::max(most, patch.scratch_bytes());
    });
    return sum_elements() + most / int64_t{sizeof(float)};
  }

  void run(float* scratch) const {
    for_each([&](TiledGemm patch, int64_t top, int64_t left) {
      patch.lhs = p_.lhs.from(top, 0);
      patch.rhs = p_.rhs.from(0, left);
      patch.result = scratch;
      patch.run(reinterpret_cast<std::byte*>(scratch + sum_elements()));
      tiles::add({scratch, {.leading = patch.result_stride}}, patch.rows, patch.columns,
                 p_.result + top * p_.result_stride + left, p_.result_stride);
    });
  }

 private:
  static constexpr int64_t kPatchRows = 384;
  static constexpr int64_t kPatchColumns = 256;

  int64_t sum_elements() const { return rows_ * tiles::spaced(columns_); }

  /// Visits the shape and the place of each patch.
  void for_each(const auto& visit) const {
    TiledGemm patch = p_;
    patch.accumulate = false;
    patch.result_stride = tiles::spaced(columns_);
    for (int64_t left = 0; left < p_.columns; left += columns_) {
      patch.columns = std::min(columns_, p_.columns - left);
      for (int64_t top = 0; top < p_.rows; top += rows_) {
        patch.rows = std::min(rows_, p_.rows - top);
        visit(patch, top, left);
      }
    }
  }

  const TiledGemm& p_;
  int64_t rows_;
  int64_t columns_;
};

/// Calls `use` with the scheme that suits a matmul.
auto with_scheme(const TiledGemm& matmul, const auto& use) {
  if (Patches::suits(matmul)) return use(Patches(matmul));
  return Columns::suits(matmul) ? use(Columns(matmul)) : use(Blocks(matmul));
}

}  // namespace

bool TiledGemm::is_supported() {
#ifdef __x86_64__
  return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
#else
  return false;
#endif
}

bool TiledGemm::beats_library() {
#ifdef __x86_64__
  return is_supported() && !__builtin_cpu_supports("avx512f");
#else
  return false;
#endif
}

int64_t TiledGemm::scratch_bytes() const {
  const int64_t elements =
      with_scheme(*this, [](const auto& scheme) { return scheme.scratch_elements(); });
  return tiles::padded(elements) * int64_t{sizeof(float)};
}

void TiledGemm::run(std::byte* scratch) const {
  with_scheme(*this, [&](auto scheme) { scheme.run(reinterpret_cast<float*>(scratch)); });
}

}  // namespace tarry::runtime::cpu
