// Goto's scheme, for each piece of the result:
//
//   for each block of the depth         pack that block of rhs if many rows meet it; it stays in L2
//     for each few dozen rows           pack that block of lhs, unless it can be read in place
//       for each strip of a few rows    they stay in L1
//         for each panel                the tile's sums stay in registers
//         after the last block, the epilogue writes the strip to the result
//
// In a large product the tiles do the epilogue themselves, from their registers. While they
// multiply, they fetch what is to be packed or written next.

#include <array>
#include <vector>

#include "runtime/cpu/gemm/blocking.h"
#include "runtime/cpu/gemm/gemm.h"
#include "runtime/cpu/gemm/hints.h"
#include "runtime/cpu/gemm/packer.h"

namespace tarry::runtime::cpu {
namespace {

using graph::Span;
using microkernels::Tile;
using microkernels::VectorUnit;

class TiledGemm final : public Plan {
 public:
  TiledGemm(MicrokernelLibrary& library, const Contraction& contraction, int threads)
      : c_(contraction),
        unit_(library.unit()),
        blocking_(unit_, c_, threads),
        threads_(threads),
        lanes_(unit_.lanes(blocking_.packed)),
        sum_bytes_(VectorUnit::unit_bytes(blocking_.packed)),
        down_(count_of(c_.rows, blocking_.rows)),
        across_(count_of(c_.columns, blocking_.columns)),
        blocks_(count_of(c_.depth, blocking_.depth)) {
    plan_operands(library);
    plan_sums(library);
    if (!finishing_tiles_ || blocks_ > 1) tiles_ = link_tiles(library, std::nullopt);
  }

  int64_t workspace_bytes() const override { return shared_.bytes() + threads_ * own_.bytes(); }

  void run(const Tensors& tensors, std::byte* workspace, ThreadPool& pool) const override {
    pool.share(pieces(), threads_, [&](int64_t begin, int64_t end, int worker) {
      const Memory memory{tensors, workspace, workspace + shared_.bytes() + worker * own_.bytes()};
      for (Block block = first_of(begin); block.piece < end;) {
        const Block next = after(block);
        multiply(memory, block, next);
        block = next;
      }
    });
    if (blocking_.parts > 1) add_parts(tensors, workspace, pool);
  }

 private:
  struct Memory {
    const Tensors& tensors;
    std::byte* shared;
    std::byte* own;
  };

  /// One block of a piece's depth.
  struct Block {
    int64_t piece;
    int64_t matrix;
    int64_t part;
    int64_t number;
    Span rows;
    Span columns;
    Span depth;
  };

  /// By whether it is for the last rows, and for the last columns.
  using Tiles = std::array<std::array<Linked<Tile>, 2>, 2>;

  /// Where the tiles leave their sums.
  enum class Sums : uint8_t { InResult, InStrip, InPiece, InPart };

  int64_t pieces() const { return c_.count() * blocking_.parts * across_ * down_; }
  int64_t units_of(int64_t depth) const {
    return count_of(depth, VectorUnit::unit_elements(blocking_.packed));
  }
  Tile tile_of(int64_t rows, int64_t vectors) const {
    const microkernels::Conversion conversion{c_.rhs.stored, c_.operand_dtype, blocking_.packed};
    const bool is_converted = !blocking_.packs_rhs && c_.operand_dtype != blocking_.packed;
    return {.packed = blocking_.packed,
            .rows = static_cast<int>(rows),
            .vectors = static_cast<int>(vectors),
            .converts = is_converted ? std::optional(conversion) : std::nullopt,
            .jumps = blocking_.lhs_run.has_value(),
            .is_transposed = blocking_.has_transposed_tiles,
            .hints_at_once = blocking_.hints_at_once,
            .chain = c_.longest_chain.value_or(Tile::usual_chain(blocking_.packed))};
  }

  Tiles link_tiles(MicrokernelLibrary& library,
                   std::optional<microkernels::Epilogue> epilogue) const {
    Tiles tiles;
    const int64_t vectors = count_of(c_.columns, lanes_);
    const std::array heights = {std::min<int64_t>(c_.rows, blocking_.tile_rows),
                                c_.rows % blocking_.tile_rows};
    const std::array<int64_t, 2> widths = {blocking_.tile_vectors,
                                           vectors % blocking_.tile_vectors};
    for (const bool is_low : {false, true}) {
      for (const bool is_narrow : {false, true}) {
        if (heights[is_low] == 0 || widths[is_narrow] == 0) continue;
        Tile tile = tile_of(heights[is_low], widths[is_narrow]);
        tile.epilogue = epilogue;
        tiles[is_low][is_narrow] = library.get(tile);
      }
    }
    return tiles;
  }

  void plan_operands(MicrokernelLibrary& library) {
    const int64_t units = rounded_up(units_of(blocking_.depth), lanes_);
    int64_t scratch = 0;
    if (blocking_.lhs_run) {
      const graph::Layout window = c_.lhs.windows->window();
      for (int64_t column = 0; column < c_.depth; column += *blocking_.lhs_run)
        run_offsets_.push_back(units_of(position_of(window, column)));
      lhs_ = own_.add(blocking_.packed_rows * sizeof(std::byte*));
    }
    if (blocking_.packs_lhs) {
      lhs_packer_.emplace(library, c_.lhs, c_.operand_dtype, blocking_.packed, Packer::Form::Rows,
                          blocking_.packed_rows, blocking_.depth);
      lhs_pitch_ = pitch_for(units * sum_bytes_);
      lhs_ = own_.add(rounded_up(blocking_.packed_rows, lanes_) * lhs_pitch_);
      scratch = lhs_packer_->scratch_bytes();
    }
    if (blocking_.packs_rhs) {
      rhs_packer_.emplace(library, c_.rhs, c_.operand_dtype, blocking_.packed, Packer::Form::Panels,
                          blocking_.columns, blocking_.depth);
      panel_step_ = pitch_for(units * blocking_.tile_vectors * unit_.bytes);
      rhs_ = own_.add(blocking_.columns / (blocking_.tile_vectors * lanes_) * panel_step_);
      scratch = std::max(scratch, rhs_packer_->scratch_bytes());
    }
    scratch_ = own_.add(scratch);
  }

  void plan_sums(MicrokernelLibrary& library) {
    // A result that is much greater than the product would round each chain that was added to it.
    const bool is_one_chain = blocks_ == 1 && !unit_.uses_amx(blocking_.packed) &&
                              units_of(c_.depth) <= tile_of(1, 1).chain;
    // A core fetches past the end of its part of a row. With two threads side by side, each block
    // would take lines from the other's cache, which costs a fifth of the time between chiplets.
    const bool shares_lines = threads_ > 1 && across_ > 1 && blocks_ > 1;
    const bool is_plain = !graph::is_half(c_.result_dtype) && !c_.has_bias && !shares_lines &&
                          c_.result.is_regular() && c_.columns % lanes_ == 0 &&
                          (!c_.accumulates || is_one_chain) && !blocking_.streams;
    if (blocking_.parts > 1) {
      place_ = Sums::InPart;
      sums_pitch_ = pitch_for(c_.columns * sum_bytes_);
      shared_.add(c_.count() * blocking_.parts * c_.rows * sums_pitch_);
      const Dtype sums = graph::widened(blocking_.packed);
      add_ = library.get(microkernels::Epilogue{.stored = sums, .seen = sums, .accumulates = true});
    } else if (is_plain) {
      sums_pitch_ = c_.result.step();
      return;
    } else {
      place_ = blocks_ == 1 ? Sums::InStrip : Sums::InPiece;
      sums_pitch_ = pitch_for(blocking_.columns * sum_bytes_);
      sums_ = own_.add((blocks_ == 1 ? blocking_.tile_rows : blocking_.rows) * sums_pitch_);
      if (can_finish_in_tiles()) {
        finishing_tiles_ = link_tiles(library, Finisher::epilogue_of(c_, blocking_.packed));
        result_rows_ = own_.add((blocking_.called_rows + blocking_.tile_rows) * sizeof(std::byte*));
        return;
      }
    }
    finisher_.emplace(library, c_, blocking_.packed);
  }

  /// Each epilogue makes other tiles to compile, which only a large product pays for.
  bool can_finish_in_tiles() const {
    return blocking_.fetches && !blocking_.streams && !unit_.uses_amx(blocking_.packed) &&
           c_.columns % lanes_ == 0;
  }

  Block first_of(int64_t piece) const {
    const int64_t part = piece / down_ / across_;
    const int64_t number = part % blocking_.parts * blocking_.blocks_in_part;
    return {.piece = piece,
            .matrix = part / blocking_.parts,
            .part = part,
            .number = number,
            .rows = block_of(piece % down_, blocking_.rows, c_.rows),
            .columns = block_of(piece / down_ % across_, blocking_.columns, c_.columns),
            .depth = block_of(number, blocking_.depth, c_.depth)};
  }

  Block after(Block block) const {
    ++block.number;
    if (block.number == blocks_ || block.number % blocking_.blocks_in_part == 0)
      return first_of(block.piece + 1);
    block.depth = block_of(block.number, blocking_.depth, c_.depth);
    return block;
  }

  /// Those of a block's first row, and how far on the next row's are.
  std::pair<std::byte*, int64_t> sums_of(const Memory& memory, const Block& block) const {
    const int64_t corner = block.rows.begin * sums_pitch_ + block.columns.begin * sum_bytes_;
    switch (place_) {
      case Sums::InResult:
        return {c_.result_in(memory.tensors, block.matrix) + corner, sums_pitch_};
      case Sums::InPart:
        return {memory.shared + block.part * c_.rows * sums_pitch_ + corner, sums_pitch_};
      default:
        return {memory.own + sums_, place_ == Sums::InPiece ? sums_pitch_ : 0};
    }
  }

  /// All that the tiles of a block have in common. It packs rhs.
  Tile::Arguments begin(const Memory& memory, const Block& block) const {
    const int64_t row_bytes = blocking_.tile_vectors * unit_.bytes;
    Tile::Arguments arguments{.lhs_step = lhs_packer_ ? lhs_pitch_ : c_.lhs.step(),
                              .rhs = memory.own + rhs_,
                              .rhs_step = row_bytes,
                              .panel_step = panel_step_,
                              .depth = units_of(length_of(block.depth)),
                              .sums_step = sums_pitch_,
                              .adds = block.number % blocking_.blocks_in_part != 0 ||
                                              (place_ == Sums::InResult && c_.accumulates)
                                          ? 1
                                          : 0};
    if (blocking_.lhs_run) {
      arguments.run = units_of(*blocking_.lhs_run);
      arguments.run_offsets = &run_offsets_[block.depth.begin / *blocking_.lhs_run];
    }
    // A shallow tile is over before its own sums could arrive, so it fetches the next strip's.
    if (place_ == Sums::InResult && arguments.depth <= Blocking::kShallowUnits)
      arguments.sums_ahead = blocking_.tile_rows * sums_pitch_;
    arguments.column = block.columns.begin;
    if (c_.has_bias)
      arguments.bias =
          memory.tensors.bias + block.matrix * c_.bias_step * graph::info(c_.result_dtype).bytes;
    if (rhs_packer_) {
      rhs_packer_->pack(c_.rhs_in(memory.tensors, block.matrix), block.columns, block.depth,
                        {memory.own + rhs_, row_bytes, panel_step_}, memory.own + scratch_);
    } else {
      arguments.rhs = rhs_of(memory, block).first;
      arguments.rhs_step = c_.rhs.step();
      arguments.panel_step = blocking_.tile_vectors * lanes_ * c_.rhs.element_bytes();
    }
    return arguments;
  }

  Region lhs_of(const Memory& memory, const Block& block, Span rows) const {
    return Region::of(c_.lhs, c_.lhs_in(memory.tensors, block.matrix), rows, block.depth);
  }
  Region rhs_of(const Memory& memory, const Block& block) const {
    return Region::of(c_.rhs, c_.rhs_in(memory.tensors, block.matrix), block.columns, block.depth);
  }

  /// Whether the epilogue follows it, strip by strip.
  bool finishes(const Block& block) const {
    return block.number + 1 == blocks_ && (place_ == Sums::InStrip || place_ == Sums::InPiece);
  }
  int64_t rows_in_call(const Block& block) const {
    return finishes(block) && finisher_ ? blocking_.tile_rows : blocking_.called_rows;
  }

  void multiply(const Memory& memory, const Block& block, const Block& next) const {
    Tile::Arguments arguments = begin(memory, block);
    const bool has_dense_rows = !lhs_packer_ && !blocking_.lhs_run && c_.lhs.along_depth;
    const int64_t at_once = has_dense_rows ? rows_in_call(block) : blocking_.packed_rows;
    const auto rows_from = [&](int64_t top, const Block& of) {
      return Span{top, std::min(top + at_once, of.rows.end)};
    };
    const bool fetches_next = blocking_.fetches && next.piece < pieces();
    const Region next_rhs = fetches_next ? rhs_of(memory, next) : Region();

    for (int64_t top = block.rows.begin; top < block.rows.end; top += at_once) {
      const Span rows = rows_from(top, block);
      Region next_lhs;
      if (blocking_.fetches && rows.end < block.rows.end) {
        next_lhs = lhs_of(memory, block, rows_from(rows.end, block));
      } else if (fetches_next) {
        next_lhs = lhs_of(memory, next, rows_from(next.rows.begin, next));
      }
      multiply_rows(memory, block, rows, next_lhs, next_rhs, arguments);
    }
  }

  /// Packs or locates those rows. Gives the first of them, or their table if the tiles jump.
  const std::byte* prepare_lhs(const Memory& memory, const Block& block, Span rows) const {
    if (!lhs_packer_ && !blocking_.lhs_run) return lhs_of(memory, block, rows).first;
    const std::byte* const lhs = c_.lhs_in(memory.tensors, block.matrix);
    std::byte* const own = memory.own + lhs_;
    if (lhs_packer_) {
      lhs_packer_->pack(lhs, rows, block.depth, {own, lhs_pitch_}, memory.own + scratch_);
    } else {
      c_.lhs.locate(lhs, rows.begin, 0,
                    std::span(reinterpret_cast<const std::byte**>(own), length_of(rows)));
    }
    return own;
  }

  /// It fetches all of `next_lhs`, and these rows' share of `next_rhs`.
  void multiply_rows(const Memory& memory, const Block& block, Span rows, const Region& next_lhs,
                     const Region& next_rhs, Tile::Arguments& arguments) const {
    const std::byte* const lhs = prepare_lhs(memory, block, rows);
    const int64_t row_step = blocking_.has_transposed_tiles ? sum_bytes_ : arguments.lhs_step;
    const auto [sums, sums_step] = sums_of(memory, block);
    std::byte* const result = c_.result_in(memory.tensors, block.matrix);
    const bool tiles_finish = finishes(block) && finishing_tiles_;
    const bool finisher_follows = finishes(block) && finisher_;

    for (Span strip{rows.begin, rows.begin}; strip.end < rows.end;) {
      const int64_t row = strip.end;
      arguments.strips =
          std::max<int64_t>(std::min(rows.end - row, rows_in_call(block)) / blocking_.tile_rows, 1);
      strip = {row, std::min(row + arguments.strips * blocking_.tile_rows, rows.end)};
      if (blocking_.lhs_run) {
        arguments.lhs_rows = reinterpret_cast<const std::byte* const*>(lhs) + (row - rows.begin);
      } else {
        arguments.lhs = lhs + (row - rows.begin) * row_step;
      }
      arguments.sums = sums + (row - block.rows.begin) * sums_step;
      if (tiles_finish) arguments.result_rows = locate_result(memory, result, strip);
      Hints hints;
      if (blocking_.fetches) {
        if (finisher_follows) hints.add(Region::of(c_.result, result, strip, block.columns));
        hints.add(next_lhs.share(strip, rows));
        hints.add(next_rhs.share(strip, block.rows));
      }
      arguments.hints = &hints;
      multiply_strip(tiles_finish ? *finishing_tiles_ : tiles_, arguments, length_of(strip),
                     count_of(length_of(block.columns), lanes_));
      if (finisher_follows)
        finisher_->write(memory.tensors, block.matrix, strip, block.columns, arguments.sums,
                         sums_pitch_);
    }
  }

  /// The tiles fetch a strip ahead. Nothing is read or written at those of its rows that do not
  /// exist.
  std::byte** locate_result(const Memory& memory, std::byte* result, Span rows) const {
    auto* const table = reinterpret_cast<std::byte**>(memory.own + result_rows_);
    c_.result.locate(result, rows.begin, 0,
                     std::span(table, length_of(rows) + blocking_.tile_rows));
    return table;
  }

  void multiply_strip(const Tiles& tiles, Tile::Arguments& arguments, int64_t rows,
                      int64_t vectors) const {
    const auto& [whole, narrow] = tiles[rows < blocking_.tile_rows ? 1 : 0];
    arguments.panels = vectors / blocking_.tile_vectors;
    if (arguments.panels > 0) whole(arguments);
    if (vectors % blocking_.tile_vectors == 0) return;
    Tile::Arguments last = arguments;
    last.rhs += last.panels * last.panel_step;
    last.sums += last.panels * blocking_.tile_vectors * unit_.bytes;
    last.column += last.panels * blocking_.tile_vectors * lanes_;
    last.panels = 1;
    narrow(last);
  }

  void add_parts(const Tensors& tensors, std::byte* sums, ThreadPool& pool) const {
    const int64_t part_step = c_.rows * sums_pitch_;
    pool.share(c_.count() * c_.rows, threads_, [&](int64_t begin, int64_t end, int) {
      for (int64_t i = begin; i < end; ++i) {
        const int64_t row = i % c_.rows;
        std::byte* const total =
            sums + i / c_.rows * blocking_.parts * part_step + row * sums_pitch_;
        for (int64_t part = 1; part < blocking_.parts; ++part)
          add_(
              {.sums = total + part * part_step, .rows = &total, .count = 1, .length = c_.columns});
        finisher_->write(tensors, i / c_.rows, {row, row + 1}, {0, c_.columns}, total, sums_pitch_);
      }
    });
  }

  Contraction c_;
  VectorUnit unit_;
  Blocking blocking_;
  int threads_;
  int64_t lanes_;
  int64_t sum_bytes_;
  /// How many blocks the rows, the columns and the depth come in.
  int64_t down_;
  int64_t across_;
  int64_t blocks_;

  Tiles tiles_;
  /// For the last block. With them there is no finisher.
  std::optional<Tiles> finishing_tiles_;
  std::optional<Packer> lhs_packer_;
  std::optional<Packer> rhs_packer_;
  std::optional<Finisher> finisher_;
  Linked<microkernels::Epilogue> add_;
  Sums place_ = Sums::InResult;
  std::vector<int64_t> run_offsets_;

  int64_t lhs_pitch_ = 0;
  int64_t panel_step_ = 0;
  int64_t sums_pitch_ = 0;
  Partition shared_;
  /// Each thread's part of the workspace, and what lies in it.
  Partition own_;
  int64_t lhs_ = 0;
  int64_t rhs_ = 0;
  int64_t sums_ = 0;
  int64_t result_rows_ = 0;
  int64_t scratch_ = 0;
};

}  // namespace

std::unique_ptr<Plan> plan_in_tiles(MicrokernelLibrary& library, const Contraction& contraction,
                                    int threads) {
  return std::make_unique<TiledGemm>(library, contraction, threads);
}

}  // namespace tarry::runtime::cpu
