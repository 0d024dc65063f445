#pragma once

// Sorts, scans and long scatters are no loop nests, so they run as *custom kernels*, each of which
// has an emitter of its own. plan.cc turns an op into custom calls of them, and outline.cc a call
// into a launch.
//
// Each of a call's tensors has a layout of lines, as in graph/lines.h. A struct here is a kernel's
// options. Its `Number`s are int64_t to the planner, and to the emitter they are arguments, as
// every size and stride is. So a kernel's code depends only on its dtypes, flags and names.

#include <cstdint>
#include <string_view>

#include <llvm/ADT/SmallVector.h>

#include "graph/scan.h"

namespace tarry::lowering::cuda {

/// A *tile* is what a block holds in shared memory: `2 ** width_bits` elements of each of as many
/// neighbouring lines as fit. Each thread works on a few elements that follow one another.
inline constexpr int kTileBits = 11;
inline constexpr int kTileElements = 1 << kTileBits;
inline constexpr int kThreadBits = 3;
inline constexpr int kThreadElements = 1 << kThreadBits;
inline constexpr int kCustomThreads = kTileElements / kThreadElements;

/// Every call has this option, which is its kernel's one extent.
inline constexpr std::string_view kPiecesOption = "pieces";
/// Every kernel has this one, which numbers the operands that have a run-time offset.
inline constexpr std::string_view kMovingOption = "moving";

/// A piece is one of the `chunks` that each line is cut into, for the lines of one tile.
template <typename Number>
struct Tiles {
  Number width_bits;
  Number chunks;

  static void fields(auto& self, auto visit) {
    visit("width_bits", self.width_bits);
    visit("chunks", self.chunks);
  }
};

/// A sort orders *entries*, each of which is a key and its position: in the halves of one int64, or
/// in two if it is wide. No two are equal, so any sort of them is stable. A *run* is in order.
///
/// (keys or entries) -> entries or positions. It sorts each tile, and gives the first `kept` of
/// each line of that.
template <typename Number>
struct SortTiles {
  static constexpr std::string_view kName = "sort_tiles";

  Tiles<Number> tiles;
  Number kept;
  /// No run need be longer than `2 ** run_bits`, which holds the kept entries.
  Number run_bits;
  /// If it clamps, a key outside `[0, bound)` becomes the bound.
  Number bound;
  bool clamps = false;
  bool descending = false;
  bool is_wide = false;
  bool takes_entries = false;
  bool gives_entries = false;

  static void fields(auto& self, auto visit) {
    Tiles<Number>::fields(self.tiles, visit);
    visit("kept", self.kept);
    visit("run_bits", self.run_bits);
    visit("bound", self.bound);
    visit("clamps", self.clamps);
    visit("descending", self.descending);
    visit("is_wide", self.is_wide);
    visit("takes_entries", self.takes_entries);
    visit("gives_entries", self.gives_entries);
  }
};

/// (entries) -> entries or positions. It merges each two runs of length `run`, and gives the first
/// `kept` of them. Only a line's last run may be shorter. A chunk is a tile of the result.
template <typename Number>
struct MergeRuns {
  static constexpr std::string_view kName = "merge_runs";

  Tiles<Number> tiles;
  Number run;
  Number kept;
  bool is_wide = false;
  bool gives_entries = false;

  static void fields(auto& self, auto visit) {
    Tiles<Number>::fields(self.tiles, visit);
    visit("run", self.run);
    visit("kept", self.kept);
    visit("is_wide", self.is_wide);
    visit("gives_entries", self.gives_entries);
  }
};

/// (terms [, starts] [, totals]) -> results, or else (terms [, starts]) -> totals. The totals are
/// the state that each chunk comes to on its own, with a tensor for each of its parts.
template <typename Number>
struct ScanChunks {
  static constexpr std::string_view kName = "scan_chunks";

  Tiles<Number> tiles;
  Number chunk_tiles;
  graph::Scan::Combiner combiner = graph::Scan::kSum;
  /// Of the scan's results.
  Dtype dtype = kFloat32;
  bool has_starts = false;
  bool takes_totals = false;
  bool gives_totals = false;

  /// The state is a value, then a product's exponent, and then whether a start has been passed.
  llvm::SmallVector<Dtype, 3> state() const {
    const bool is_extreme = combiner == graph::Scan::kMax || combiner == graph::Scan::kMin;
    llvm::SmallVector<Dtype, 3> parts = {graph::is_float(dtype) && !is_extreme ? kFloat64 : dtype};
    if (has_exponent()) parts.push_back(kInt64);
    if (has_starts) parts.push_back(kBool);
    return parts;
  }
  bool has_exponent() const { return combiner == graph::Scan::kProd && graph::is_float(dtype); }

  static void fields(auto& self, auto visit) {
    Tiles<Number>::fields(self.tiles, visit);
    visit("chunk_tiles", self.chunk_tiles);
    visit("combiner", self.combiner);
    visit("dtype", self.dtype);
    visit("has_starts", self.has_starts);
    visit("takes_totals", self.takes_totals);
    visit("gives_totals", self.gives_totals);
  }
};

/// A scatter sorts its index, so that the values for each place are a *segment* of the entries.
/// Each level of partial sums has one for every so many items of the level below.
inline constexpr int kSumBits = 6;
inline constexpr int kScatterLanes = 4;

/// What a scatter's two kernels share. Their operands are the entries, the values, and the levels
/// of partial sums so far. A thread makes one element of a result, or a vector of neighbouring
/// lines.
template <typename Number>
struct Segments {
  /// The key of the entries that are left out.
  Number bound;
  bool is_wide = false;
  bool has_lanes = false;

  static void fields(auto& self, auto visit) {
    visit("bound", self.bound);
    visit("is_wide", self.is_wide);
    visit("has_lanes", self.has_lanes);
  }
};

/// Gives the next level. It makes only the sums whose terms all lie in one segment.
template <typename Number>
struct SumSegments : Segments<Number> {
  static constexpr std::string_view kName = "sum_segments";
};

/// Adds each segment to its place in the tied result, or writes its last value there.
template <typename Number>
struct ScatterSegments {
  static constexpr std::string_view kName = "scatter_segments";

  Segments<Number> segments;
  bool adds = false;
  /// As in tarry.scatter.
  bool apart = false;

  static void fields(auto& self, auto visit) {
    Segments<Number>::fields(self.segments, visit);
    visit("adds", self.adds);
    visit("apart", self.apart);
  }
};

/// Whether a custom call of that name is one of these.
bool is_custom_kernel(std::string_view name);

}  // namespace tarry::lowering::cuda
