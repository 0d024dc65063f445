#include "runtime/cpu/gemm/blocking.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include <unistd.h>

#include "runtime/cpu/workspace.h"

namespace tarry::runtime::cpu {
namespace {

using microkernels::VectorUnit;

/// The rows of a tile with few vectors.
constexpr int kTallTile = 8;
/// Under so few rows, a large rhs is bound by memory.
constexpr int64_t kStreamedRows = 16;
constexpr int64_t kStreamedUnits = 32;
/// Memory is fastest where each thread reads or writes whole rows of it.
constexpr int64_t kMostColumnsOfWholeRows = 8192;
constexpr int64_t kLeastStreamedDepthOfPart = 256;
constexpr int64_t kMostStreamedParts = 4;
/// A recurrent net's weight stays in the cache, where streaming it would take twice as long. Up to
/// this size, not streaming costs a tenth for one that comes from memory, unless it must be packed.
constexpr int64_t kMostCachedBytes = 4 << 20;
/// A block of lhs that is packed. Where it is transposed, its rows are the length of its runs.
constexpr int64_t kCopiedRows = 24;
constexpr int64_t kTransposedRows = 288;
/// With a smaller depth, more rows are copied at once.
constexpr int64_t kUnitsOfCopiedRows = 128;
/// What stays in L1, however its rows lie.
constexpr int64_t kSmallBytes = 32 << 10;
/// Runs that lie no further apart than this fall in enough of L2's sets to stay there.
constexpr int64_t kCloseBytes = 2048;
/// Of the sums that a piece keeps between two blocks of the depth.
constexpr int64_t kMostSumBytes = 1 << 20;
constexpr int64_t kMostRows = 2048;
constexpr int64_t kMostColumns = 1024;
constexpr int64_t kUnitsOfWideBlock = 64;
/// Between two calls of the tiles, the processor does not multiply for a hundred cycles or more.
constexpr int64_t kStepsInCall = 8192;
constexpr uint64_t kMostHints = 8;

constexpr int64_t kMostParts = 16;
constexpr int64_t kLeastDepthOfPart = 1024;
constexpr int64_t kMostSumsInParts = 1 << 16;

int64_t second_level_cache() {
  static const int64_t bytes =
      std::clamp<int64_t>(sysconf(_SC_LEVEL2_CACHE_SIZE), 256 << 10, 2 << 20);
  return bytes;
}

/// Of the depth of a block. AMX loses more to a trip of its sums through memory than to a strip
/// that outgrows L1.
int64_t most_units(const VectorUnit& unit, Dtype packed) {
  return unit.uses_amx(packed) ? 1024 : 8 * unit.bytes;
}

/// A deep block of a large rhs is a short run in each of many rows, which memory is slow to give.
/// Few rows of lhs cannot hide that.
bool wants_wide_blocks(const VectorUnit& unit, const Contraction& c, Dtype packed) {
  constexpr int64_t kFewRows = 128;
  return c.rows <= kFewRows && c.lhs.is_regular() && !c.rhs.along_depth && !unit.uses_amx(packed) &&
         c.columns >= kMostColumns / 2 && c.depth * c.columns * c.rhs.element_bytes() > (1 << 20);
}

/// Where lhs is transposed, a block of it shares L2 with one of rhs. A part's sums are there too,
/// so a shallower block costs it little.
int64_t most_transposed_units(bool packs_part) {
  return packs_part || second_level_cache() < (1 << 20) ? 128 : 256;
}

/// Such a product takes three times as long if the threads share its rows, since each core fetches
/// past the end of its part.
bool is_shallow(const Contraction& c, Dtype packed) {
  return c.depth <= Blocking::kShallowUnits * VectorUnit::unit_elements(packed);
}

/// Sets the rows and columns of a piece, so that the busiest thread has the least to do.
void share_out(Blocking& blocking, const Contraction& c, int64_t panel, int64_t most_columns,
               int threads) {
  // Packing a column costs as much as multiplying it by so many rows, and likewise for a row.
  constexpr int64_t kCostOfColumn = 24;
  constexpr int64_t kCostOfSharedRow = 2048;
  const int64_t cost_of_row = is_shallow(c, blocking.packed) ? kCostOfSharedRow
                              : blocking.packs_lhs           ? 24
                                                             : 6;
  const bool keeps_sums = blocking.blocks_in_part > 1 && blocking.parts == 1;

  int64_t least = INT64_MAX;
  const int64_t fewest_across = count_of(c.columns, most_columns);
  for (int64_t across = fewest_across; across < fewest_across + 2 * threads; ++across) {
    const int64_t columns = rounded_up(count_of(c.columns, across), panel);
    const int64_t most_rows =
        keeps_sums ? kMostSumBytes / (columns * VectorUnit::unit_bytes(blocking.packed))
                   : kMostRows;
    const int64_t fewest_down = count_of(c.rows, std::min(most_rows, kMostRows));
    for (int64_t down = fewest_down; down < fewest_down + threads; ++down) {
      const int64_t rows = rounded_up(count_of(c.rows, down), blocking.tile_rows);
      const int64_t pieces =
          c.count() * blocking.parts * count_of(c.rows, rows) * count_of(c.columns, columns);
      const int64_t cost =
          count_of(pieces, threads) * (rows + kCostOfColumn) * (columns + cost_of_row);
      if (cost >= least) continue;
      least = cost;
      blocking.rows = rows;
      blocking.columns = columns;
    }
  }
}

}  // namespace

std::optional<int64_t> length_of_runs_in_place(const VectorUnit& unit, const Contraction& c) {
  constexpr int64_t kLeastUnits = 8;
  const Dtype packed = unit.packed(c.operand_dtype);
  if (!c.lhs.windows || unit.uses_amx(packed) || c.lhs.stored != packed ||
      c.operand_dtype != packed || c.rows <= kStreamedRows ||
      c.columns > unit.panel_vectors(packed) * unit.lanes(packed))
    return std::nullopt;
  const Windows& windows = *c.lhs.windows;
  const int64_t elements = VectorUnit::unit_elements(packed);
  if (windows.channels % elements != 0) return std::nullopt;
  const int64_t longest =
      std::min(microkernels::Tile::usual_chain(packed), most_units(unit, packed));
  for (const int64_t run : {windows.adjacent_taps() * windows.channels, windows.channels}) {
    if (run >= kLeastUnits * elements && run <= longest * elements) return run;
  }
  return std::nullopt;
}

Blocking::Blocking(const VectorUnit& unit, const Contraction& c, int threads)
    : packed(unit.packed(c.operand_dtype)) {
  const bool needs_packing = c.rhs.stored != packed || graph::is_half(c.operand_dtype);
  streams = c.rows <= kStreamedRows && !c.rhs.along_depth &&
            c.depth * c.columns * c.rhs.element_bytes() >
                (needs_packing ? second_level_cache() / 2 : kMostCachedBytes);
  // What is read once is widened on its way to the registers, where it need not be packed.
  const bool is_read_once =
      streams && c.rhs.is_regular() && c.columns % unit.lanes(packed) == 0 &&
      (c.rows <= kTallTile || c.operand_dtype == graph::widened(c.operand_dtype));
  if (is_read_once) packed = graph::widened(packed);
  const int64_t lanes = unit.lanes(packed);
  const int64_t unit_bytes = VectorUnit::unit_bytes(packed);
  const int64_t elements = VectorUnit::unit_elements(packed);
  const int64_t units = count_of(c.depth, elements);
  tile_vectors =
      static_cast<int>(std::min<int64_t>(unit.panel_vectors(packed), count_of(c.columns, lanes)));
  // A tile needs enough sums that none waits for its own last addition.
  tile_rows = std::max(unit.tile_rows(packed), tile_vectors == 1 ? kTallTile : 0);

  const auto is_ready = [&](const Matrices& x) {
    return x.is_regular() && x.stored == packed && c.operand_dtype == packed;
  };
  const auto is_ready_across = [&](const Matrices& x) {
    return is_ready(x) && !x.along_depth && elements == 1;
  };
  if (c.lhs.windows && !c.lhs.windows->is_padded()) lhs_run = length_of_runs_in_place(unit, c);
  // Packing an operand that meets few lines of the other takes up to half as long as multiplying.
  const auto is_read_across = [&](const Matrices& x, int64_t lines_met) {
    return is_ready_across(x) && x.step() <= kCloseBytes && lines_met <= lanes * lanes;
  };
  has_transposed_tiles = is_read_across(c.lhs, c.columns);
  packs_lhs = !lhs_run && !has_transposed_tiles &&
              (!is_ready(c.lhs) || !c.lhs.along_depth || c.depth % unit.depth_step(packed) != 0);
  const bool is_small = c.depth * c.rhs.step() <= kSmallBytes;
  const bool is_panel = is_ready_across(c.rhs) && c.columns % lanes == 0;
  const bool is_streamed =
      is_panel && (is_small || c.rows <= 2 * kStreamedRows || is_read_across(c.rhs, c.rows));
  packs_rhs = !is_read_once && !is_streamed;

  if (streams && !packs_rhs && c.rows > tile_rows && tile_vectors > 3) {
    // Memory is then idle for no second strip.
    tile_rows = kTallTile;
    tile_vectors = 2;
  }

  if (c.count() * c.rows * c.columns <= kMostSumsInParts) {
    const int64_t streamed = std::min(c.depth / kLeastStreamedDepthOfPart, kMostStreamedParts);
    const int64_t wanted = std::max(c.depth / kLeastDepthOfPart, streams ? streamed : 0);
    parts = std::bit_floor<uint64_t>(std::clamp<int64_t>(wanted, 1, kMostParts));
  }
  const int64_t most = streams              ? kStreamedUnits
                       : !c.lhs.along_depth ? most_transposed_units(packs_lhs && parts > 1)
                       : wants_wide_blocks(unit, c, packed) ? kUnitsOfWideBlock
                                                            : most_units(unit, packed);
  const int64_t part_units = count_of(units, parts);
  depth = even_block(part_units, most, lhs_run ? *lhs_run / elements : lanes) * elements;
  blocks_in_part = count_of(part_units * elements, depth);
  parts = count_of(count_of(c.depth, depth), blocks_in_part);

  const int64_t panel = tile_vectors * lanes;
  const int64_t fitting = second_level_cache() / 2 / (depth / elements * unit_bytes);
  const int64_t most_columns =
      streams || is_shallow(c, packed) ? kMostColumnsOfWholeRows : kMostColumns;
  share_out(*this, c, panel, std::clamp(fitting / panel * panel, panel, most_columns), threads);
  const int64_t copied = kCopiedRows * std::clamp<int64_t>(kUnitsOfCopiedRows / units, 1, 8);
  // Whole squares are transposed with no copy first.
  packed_rows = std::min(rows, c.lhs.along_depth
                                   ? rounded_up(copied, tile_rows)
                                   : even_block(rows, kTransposedRows, std::lcm(tile_rows, lanes)));
  const int64_t touched = (c.rows + c.columns) * units + c.rows * c.columns;
  fetches = c.count() * touched * unit_bytes > second_level_cache();
  if (fetches && c.rhs.is_regular()) {
    const int64_t read = unit.steps_per_hint(packed) * elements * panel * c.rhs.element_bytes();
    const int64_t fetched = count_of(rows, tile_rows) * microkernels::Hints::kBytes;
    hints_at_once =
        static_cast<int>(std::min(std::bit_ceil<uint64_t>(count_of(read, fetched)), kMostHints));
  }
  const int64_t strips = count_of(kStepsInCall, columns / panel * (depth / elements));
  called_rows = fetches ? std::min(rows, strips * tile_rows) : rows;
}

}  // namespace tarry::runtime::cpu
