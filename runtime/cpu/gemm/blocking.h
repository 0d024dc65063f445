#pragma once

#include "executable/microkernels.h"
#include "runtime/cpu/gemm/contraction.h"

namespace tarry::runtime::cpu {

/// With one panel of columns, to copy lhs's windows takes about as long as to multiply them. So the
/// tiles read them where they lie, in runs of so many elements. This ignores padding, which must be
/// taken out first.
std::optional<int64_t> length_of_runs_in_place(const microkernels::VectorUnit& unit,
                                               const Contraction& contraction);

/// How a contraction in tiles is cut up. A *piece* is a block of one matrix's rows and columns,
/// over one part of the depth, and one thread does it.
struct Blocking {
  /// With no more depth than this, the time goes to writing the sums.
  static constexpr int64_t kShallowUnits = 32;

  Blocking(const microkernels::VectorUnit& unit, const Contraction& contraction, int threads);

  Dtype packed = kFloat32;
  /// The rows of a whole tile, and its vectors.
  int tile_rows = 0;
  int tile_vectors = 0;

  /// Set if lhs is windows that are read where they lie.
  std::optional<int64_t> lhs_run;
  /// Whether lhs is transposed, and is read where it lies.
  bool has_transposed_tiles = false;
  bool packs_lhs = false;
  bool packs_rhs = true;
  /// Whether rhs is used too few times to be kept in the cache, and so is read a few rows at a
  /// time.
  bool streams = false;

  /// Whether the tensors are too large to be in the cache already.
  bool fetches = false;
  /// For the tiles. With few rows they need more, to fetch a block of rhs in the time of one.
  int hints_at_once = 1;

  /// Of a piece.
  int64_t rows = 0;
  int64_t columns = 0;
  /// Of a block of rhs, in elements.
  int64_t depth = 0;
  /// A small result of a long sum is shared out by its depth. The parts' sums are then added.
  int64_t parts = 1;
  int64_t blocks_in_part = 0;
  /// The rows of lhs that are packed, located or fetched at once.
  int64_t packed_rows = 0;
  /// The most that the tiles take in one call, with one set of hints.
  int64_t called_rows = 0;
};

}  // namespace tarry::runtime::cpu
