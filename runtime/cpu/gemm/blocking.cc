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
constexpr int64_t kMostColumns = 1024;

int64_t second_level_cache() {
  static const int64_t bytes =
      std::clamp<int64_t>(sysconf(_SC_LEVEL2_CACHE_SIZE), 256 << 10, 2 << 20);
  return bytes;
}

int64_t bytes_of_rhs(const Contraction& c) { return c.depth * c.columns * c.rhs.element_bytes(); }

int64_t units_of(int64_t depth, Dtype packed) {
  return count_of(depth, VectorUnit::unit_elements(packed));
}

int64_t columns_of_panel(const VectorUnit& unit, const Blocking& b) {
  return b.tile_vectors * unit.lanes(b.packed);
}

bool should_stream(const Contraction& c, Dtype packed) {
  // A recurrent net's weight stays in the cache, where streaming it would take twice as long. Up to
  // this size, not streaming costs a tenth for one that comes from memory, unless it must be
  // packed.
  constexpr int64_t kMostCachedBytes = 4 << 20;
  const bool needs_packing = c.rhs.stored != packed || graph::is_half(c.operand_dtype);
  return c.rows <= kStreamedRows && !c.rhs.along_depth &&
         bytes_of_rhs(c) > (needs_packing ? second_level_cache() / 2 : kMostCachedBytes);
}

/// Chooses the dtype to multiply in, and which operands are packed or read where they lie.
void choose_packing(Blocking& b, const VectorUnit& unit, const Contraction& c) {
  // What stays in L1, however its rows lie.
  constexpr int64_t kSmallBytes = 32 << 10;
  // Runs that lie no further apart than this fall in enough of L2's sets to stay there.
  constexpr int64_t kCloseBytes = 2048;

  b.packed = unit.packed(c.operand_dtype);
  b.streams = should_stream(c, b.packed);
  // What is read once is widened on its way to the registers, where it need not be packed.
  const bool is_read_once =
      b.streams && c.rhs.is_regular() && c.columns % unit.lanes(b.packed) == 0 &&
      (c.rows <= kTallTile || c.operand_dtype == graph::widened(c.operand_dtype));
  if (is_read_once) b.packed = graph::widened(b.packed);

  const int64_t lanes = unit.lanes(b.packed);
  const auto is_ready = [&](const Matrices& x) {
    return x.is_regular() && x.stored == b.packed && c.operand_dtype == b.packed;
  };
  const auto is_ready_across = [&](const Matrices& x) {
    return is_ready(x) && !x.along_depth && VectorUnit::unit_elements(b.packed) == 1;
  };
  // Packing an operand that meets few lines of the other takes up to half as long as multiplying.
  const auto is_read_across = [&](const Matrices& x, int64_t lines_met) {
    return is_ready_across(x) && x.step() <= kCloseBytes && lines_met <= lanes * lanes;
  };

  if (c.lhs.windows && !c.lhs.windows->is_padded()) b.lhs_run = length_of_runs_in_place(unit, c);
  b.has_transposed_tiles = is_read_across(c.lhs, c.columns);
  b.packs_lhs =
      !b.lhs_run && !b.has_transposed_tiles &&
      (!is_ready(c.lhs) || !c.lhs.along_depth || c.depth % unit.depth_step(b.packed) != 0);

  const bool is_small = c.depth * c.rhs.step() <= kSmallBytes;
  const bool is_panel = is_ready_across(c.rhs) && c.columns % lanes == 0;
  const bool is_read_in_place =
      is_panel && (is_small || c.rows <= 2 * kStreamedRows || is_read_across(c.rhs, c.rows));
  b.packs_rhs = !is_read_once && !is_read_in_place;
}

void choose_tile(Blocking& b, const VectorUnit& unit, const Contraction& c) {
  b.tile_vectors = static_cast<int>(
      std::min<int64_t>(unit.panel_vectors(b.packed), count_of(c.columns, unit.lanes(b.packed))));
  // A tile needs enough sums that none waits for its own last addition.
  b.tile_rows = std::max(unit.tile_rows(b.packed), b.tile_vectors == 1 ? kTallTile : 0);
  if (b.streams && !b.packs_rhs && c.rows > b.tile_rows && b.tile_vectors > 3) {
    // Memory is then idle for no second strip.
    b.tile_rows = kTallTile;
    b.tile_vectors = 2;
  }
}

int64_t wanted_parts(const Contraction& c, bool streams) {
  constexpr int64_t kMostSums = 1 << 16;
  constexpr int64_t kMostParts = 16;
  constexpr int64_t kLeastDepth = 1024;
  constexpr int64_t kMostStreamedParts = 4;
  constexpr int64_t kLeastStreamedDepth = 256;
  if (c.count() * c.rows * c.columns > kMostSums) return 1;
  const int64_t streamed = std::min(c.depth / kLeastStreamedDepth, kMostStreamedParts);
  const int64_t wanted = std::max(c.depth / kLeastDepth, streams ? streamed : 0);
  return std::bit_floor<uint64_t>(std::clamp<int64_t>(wanted, 1, kMostParts));
}

/// Of the depth of a block. AMX loses more to a trip of its sums through memory than to a strip
/// that outgrows L1.
int64_t usual_units(const VectorUnit& unit, Dtype packed) {
  return unit.uses_amx(packed) ? 1024 : 8 * unit.bytes;
}

int64_t most_units(const Blocking& b, const VectorUnit& unit, const Contraction& c) {
  if (b.streams) return 32;
  // A block of a transposed lhs shares L2 with one of rhs. A part's sums are there too, so a
  // shallower block costs it little.
  if (!c.lhs.along_depth)
    return (b.packs_lhs && b.parts > 1) || second_level_cache() < (1 << 20) ? 128 : 256;
  // A deep block of a large rhs is a short run in each of many rows, which memory is slow to give.
  // Few rows of lhs cannot hide that.
  constexpr int64_t kFewRows = 128;
  const bool wants_wide_blocks = c.rows <= kFewRows && c.lhs.is_regular() && !c.rhs.along_depth &&
                                 !unit.uses_amx(b.packed) && c.columns >= kMostColumns / 2 &&
                                 bytes_of_rhs(c) > (1 << 20);
  return wants_wide_blocks ? 64 : usual_units(unit, b.packed);
}

/// Into parts, and each part into blocks.
void cut_depth(Blocking& b, const VectorUnit& unit, const Contraction& c) {
  const int64_t elements = VectorUnit::unit_elements(b.packed);
  b.parts = wanted_parts(c, b.streams);
  const int64_t part_units = count_of(units_of(c.depth, b.packed), b.parts);
  const int64_t multiple = b.lhs_run ? *b.lhs_run / elements : unit.lanes(b.packed);
  b.depth = even_block(part_units, most_units(b, unit, c), multiple) * elements;
  b.blocks_in_part = count_of(part_units * elements, b.depth);
  b.parts = count_of(count_of(c.depth, b.depth), b.blocks_in_part);
}

/// Into pieces, so that a block of rhs fills half of L2 at most, and the busiest thread has the
/// least to do.
void cut_result(Blocking& b, const VectorUnit& unit, const Contraction& c, int threads) {
  constexpr int64_t kMostRows = 2048;
  // Memory is fastest where each thread reads or writes whole rows of it.
  constexpr int64_t kMostColumnsOfWholeRows = 8192;
  // Of the sums that a piece keeps between two blocks of the depth.
  constexpr int64_t kMostSumBytes = 1 << 20;
  // Packing a column costs as much as multiplying it by so many rows, and likewise for a row. A
  // shallow product takes three times as long if the threads share its rows, since each core
  // fetches past the end of its part.
  constexpr int64_t kCostOfColumn = 24;
  const bool is_shallow = units_of(c.depth, b.packed) <= Blocking::kShallowUnits;
  const int64_t cost_of_row = is_shallow ? 2048 : b.packs_lhs ? 24 : 6;

  const int64_t unit_bytes = VectorUnit::unit_bytes(b.packed);
  const int64_t panel = columns_of_panel(unit, b);
  const int64_t fitting = second_level_cache() / 2 / (units_of(b.depth, b.packed) * unit_bytes);
  const int64_t most_columns =
      std::clamp(fitting / panel * panel, panel,
                 b.streams || is_shallow ? kMostColumnsOfWholeRows : kMostColumns);
  const bool keeps_sums = b.blocks_in_part > 1 && b.parts == 1;

  int64_t least = INT64_MAX;
  const int64_t fewest_across = count_of(c.columns, most_columns);
  for (int64_t across = fewest_across; across < fewest_across + 2 * threads; ++across) {
    const int64_t columns = rounded_up(count_of(c.columns, across), panel);
    const int64_t most_rows = keeps_sums ? kMostSumBytes / (columns * unit_bytes) : kMostRows;
    const int64_t fewest_down = count_of(c.rows, std::min(most_rows, kMostRows));
    for (int64_t down = fewest_down; down < fewest_down + threads; ++down) {
      const int64_t rows = rounded_up(count_of(c.rows, down), b.tile_rows);
      const int64_t pieces =
          c.count() * b.parts * count_of(c.rows, rows) * count_of(c.columns, columns);
      const int64_t cost =
          count_of(pieces, threads) * (rows + kCostOfColumn) * (columns + cost_of_row);
      if (cost >= least) continue;
      least = cost;
      b.rows = rows;
      b.columns = columns;
    }
  }
}

int64_t rows_to_pack(const Blocking& b, const VectorUnit& unit, const Contraction& c) {
  // Where lhs is transposed, this is the length of its runs.
  constexpr int64_t kTransposedRows = 288;
  constexpr int64_t kCopiedRows = 24;
  // With a smaller depth, more rows are copied at once.
  constexpr int64_t kUnitsOfCopiedRows = 128;
  // Whole squares are transposed with no copy first.
  if (!c.lhs.along_depth)
    return even_block(b.rows, kTransposedRows, std::lcm(b.tile_rows, unit.lanes(b.packed)));
  const int64_t times = std::clamp<int64_t>(kUnitsOfCopiedRows / units_of(c.depth, b.packed), 1, 8);
  return rounded_up(kCopiedRows * times, b.tile_rows);
}

void choose_fetching(Blocking& b, const VectorUnit& unit, const Contraction& c) {
  // Between two calls of the tiles, the processor does not multiply for a hundred cycles or more.
  constexpr int64_t kStepsInCall = 8192;
  constexpr uint64_t kMostHints = 8;

  const int64_t touched = (c.rows + c.columns) * units_of(c.depth, b.packed) + c.rows * c.columns;
  b.fetches = c.count() * touched * VectorUnit::unit_bytes(b.packed) > second_level_cache();
  b.called_rows = b.rows;
  if (!b.fetches) return;

  const int64_t panel = columns_of_panel(unit, b);
  const int64_t strips = count_of(kStepsInCall, b.columns / panel * units_of(b.depth, b.packed));
  b.called_rows = std::min(b.rows, strips * b.tile_rows);
  if (!c.rhs.is_regular()) return;
  const int64_t read = unit.steps_per_hint(b.packed) * VectorUnit::unit_elements(b.packed) * panel *
                       c.rhs.element_bytes();
  const int64_t fetched = count_of(b.rows, b.tile_rows) * microkernels::Hints::kBytes;
  b.hints_at_once =
      static_cast<int>(std::min(std::bit_ceil<uint64_t>(count_of(read, fetched)), kMostHints));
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
      std::min(microkernels::Tile::usual_chain(packed), usual_units(unit, packed));
  for (const int64_t run : {windows.adjacent_taps() * windows.channels, windows.channels}) {
    if (run >= kLeastUnits * elements && run <= longest * elements) return run;
  }
  return std::nullopt;
}

Blocking::Blocking(const VectorUnit& unit, const Contraction& c, int threads) {
  choose_packing(*this, unit, c);
  choose_tile(*this, unit, c);
  cut_depth(*this, unit, c);
  cut_result(*this, unit, c, threads);
  packed_rows = std::min(rows, rows_to_pack(*this, unit, c));
  choose_fetching(*this, unit, c);
}

}  // namespace tarry::runtime::cpu
