// Attention, one shared head at a time, so that no score leaves the cache. Its keys and values are
// packed once. Then each strip of a *block* of queries goes through its matmuls and its softmax:
//
//   scores = query key^T        shares = softmax(scores)      output = shares value
//
// Backward computes the shares again, and with them the *slopes*, which are the scores' gradients:
//
//   gradients = gradient value^T      query's = slopes key      key's   += slopes^T query
//                                                               value's += shares^T gradient
//
// Every buffer has room for whole tiles, so their edges compute on what is never read.

#include "graph/attention.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "runtime/cpu/gemm/hints.h"
#include "runtime/cpu/gemm/packer.h"
#include "runtime/cpu/thunk.h"

namespace tarry::runtime::cpu {
namespace {

using graph::Attention;
using graph::Call;
using graph::Span;
using microkernels::Softmax;
using microkernels::Tile;

constexpr int64_t kFloatBytes = sizeof(float);
/// Fewer would not pay for packing the keys and the values.
constexpr int64_t kLeastQueries = 12;
/// Of a block. A causal mask skips keys by the block.
constexpr int64_t kMostQueries = 96;
constexpr int64_t kMostCausalQueries = 48;
constexpr int64_t kKeysTransposed = 96;
/// Of a head's keys and values. Larger ones would push those at hand out of the cache, and take
/// little time to read beside their matmuls.
constexpr int64_t kMostFetchedBytes = 256 << 10;
/// With fewer shared heads than this, each one's blocks come in *parts*.
constexpr int64_t kWantedPieces = 16;

/// The matrices of a tensor [samples, heads, rows, columns], whose runs are its rows.
Matrices heads_of(const Call::Buffer& tensor, bool along_depth = true) {
  const auto& [sizes, strides, offset] = tensor.layout;
  return {.stored = tensor.dtype,
          .batch = {.sizes = {sizes[0], sizes[1]}, .strides = {strides[0], strides[1]}},
          .runs = {.sizes = sizes[2], .strides = strides[2]},
          .along_depth = along_depth};
}

/// Rows in a thread's workspace.
struct Rows {
  int64_t offset = 0;
  int64_t pitch = 0;

  std::byte* at(std::byte* memory, int64_t row = 0) const { return memory + offset + row * pitch; }
};

/// An operand of the call, and where its blocks are packed.
struct Packed {
  size_t tensor;
  Matrices matrices;
  Packer packer;
  Rows rows;
  /// Zero for lhs.
  int64_t panel_step;
};

/// A result of the call.
struct Written {
  size_t tensor;
  Matrices matrices;
  Finisher finisher;
};

class TiledAttention final : public Thunk {
 public:
  TiledAttention(MicrokernelLibrary& library, const Call& call, int threads)
      : form_(call.get<Attention>()),
        unit_(library.unit()),
        dtype_(call.operands[0].dtype),
        packed_(unit_.packed(dtype_)),
        lanes_(unit_.lanes(packed_)),
        strip_(unit_.tile_rows(packed_)),
        queries_(call.operands[Attention::kQuery].layout.sizes[2]),
        depth_(call.operands[Attention::kQuery].layout.sizes[3]),
        keys_(call.operands[Attention::kValue].layout.sizes[2]),
        width_(call.operands[Attention::kValue].layout.sizes[3]),
        heads_(graph::product(call.operands[Attention::kKey].layout.sizes, 0, 2)),
        group_(graph::product(call.operands[Attention::kQuery].layout.sizes, 0, 2) / heads_),
        block_(even_block(queries_, form_.causal ? kMostCausalQueries : kMostQueries, strip_)),
        blocks_(count_of(queries_, block_)),
        parts_(
            std::clamp<int64_t>(count_of(kWantedPieces, heads_), 1, count_of(group_ * blocks_, 4))),
        threads_(threads_for(cost(), threads)) {
    if (call.operands.size() > form_.mask_operand()) mask_ = heads_of(call.operands.back());
    softmax_ = library.get(Softmax{.seen = dtype_,
                                   .packed = packed_,
                                   .mask = mask_ ? std::optional(mask_->stored) : std::nullopt,
                                   .drops = form_.drops,
                                   .backward = form_.backward});
    for (size_t i = 0; i < call.results.size(); ++i) {
      const Contraction into{.result = heads_of(call.results[i]),
                             .result_dtype = call.results[i].dtype};
      results_.push_back({call.operands.size() + i, into.result, Finisher(library, into, packed_)});
    }
    link_tiles(library);
    plan_memory(library, call);
  }

  int64_t workspace_bytes() const override { return shared_bytes() + threads_ * own_.bytes(); }
  int64_t cost() const override { return heads_ * group_ * queries_ * keys_ * (depth_ + width_); }

  void run(Addresses tensors, std::byte* workspace, ThreadPool& pool) const override {
    pool.share(heads_ * parts_, threads_, [&](int64_t begin, int64_t end, int worker) {
      std::byte* const own = workspace + shared_bytes() + worker * own_.bytes();
      for (int64_t piece = begin; piece < end; ++piece)
        attend({tensors, own, parts_ > 1 ? workspace + piece * totals_.bytes() : own + own_totals_},
               piece / parts_, piece % parts_);
    });
    if (!form_.backward || parts_ == 1) return;
    pool.share(heads_, threads_, [&](int64_t begin, int64_t end, int) {
      for (int64_t head = begin; head < end; ++head)
        write_totals(tensors, head, workspace + head * parts_ * totals_.bytes());
    });
  }

 private:
  struct Memory {
    Addresses tensors;
    std::byte* own;
    /// The sums for the gradients of the key and the value.
    std::byte* totals;
  };

  /// Of one of the query's heads, counted through the samples.
  struct Block {
    int64_t head;
    Span queries;
    /// How many its queries see. Unless that is all, it is whole strips.
    int64_t keys;
  };

  int64_t shared_bytes() const { return parts_ > 1 ? heads_ * parts_ * totals_.bytes() : 0; }
  int64_t units_of(int64_t depth) const {
    return count_of(depth, microkernels::VectorUnit::unit_elements(packed_));
  }
  int64_t padded(int64_t keys) const { return rounded_up(keys, Softmax::kVectors * lanes_); }
  bool has_mask_gradient() const { return results_.size() > 3; }

  void link_tiles(MicrokernelLibrary& library) {
    const int64_t whole = unit_.panel_vectors(packed_);
    for (const int64_t vectors :
         {whole, int64_t{Softmax::kVectors}, count_of(depth_, lanes_) % whole,
          count_of(width_, lanes_) % whole}) {
      if (vectors > 0)
        tiles_[vectors] = library.get(Tile{.packed = packed_,
                                           .rows = static_cast<int>(strip_),
                                           .vectors = static_cast<int>(vectors)});
    }
  }

  Rows add_rows(Partition& memory, int64_t count, int64_t bytes) const {
    // A packer writes whole vectors of rows, and a tile reads whole strips.
    const int64_t pitch = pitch_for(bytes);
    return {memory.add((count + std::max(lanes_, strip_)) * pitch), pitch};
  }

  Packed add_operand(MicrokernelLibrary& library, size_t tensor, const Matrices& matrices,
                     Packer::Form form, int64_t lines, int64_t depth) {
    Packed packed{tensor,
                  matrices,
                  Packer(library, matrices, matrices.stored, packed_, form, lines, depth),
                  {},
                  0};
    scratch_bytes_ = std::max(scratch_bytes_, packed.packer.scratch_bytes());
    const int64_t units = rounded_up(units_of(depth), lanes_);
    if (form == Packer::Form::Rows) {
      packed.rows = add_rows(own_, lines, units * kFloatBytes);
    } else {
      const int64_t row_bytes = unit_.panel_vectors(packed_) * unit_.bytes;
      packed.panel_step = pitch_for(units * row_bytes);
      packed.rows = {
          own_.add(count_of(lines, unit_.panel_vectors(packed_) * lanes_) * packed.panel_step),
          row_bytes};
    }
    return packed;
  }

  void plan_memory(MicrokernelLibrary& library, const Call& call) {
    constexpr auto kRows = Packer::Form::Rows;
    constexpr auto kPanels = Packer::Form::Panels;
    const auto add = [&](size_t tensor, bool along_depth, Packer::Form form, int64_t rows) {
      const int64_t columns = call.operands[tensor].layout.sizes[3];
      return add_operand(library, tensor, heads_of(call.operands[tensor], along_depth), form,
                         along_depth ? rows : columns, along_depth ? columns : rows);
    };
    const int64_t share_bytes = padded(keys_) * graph::info(packed_).bytes;
    query_rows_ = add(Attention::kQuery, true, kRows, block_);
    key_columns_ = add(Attention::kKey, true, kPanels, keys_);
    by_key_ = add(form_.backward ? Attention::kKey : Attention::kValue, false, kPanels, keys_);
    scores_ = add_rows(own_, 2 * strip_, padded(keys_) * kFloatBytes);
    shares_ = add_rows(own_, form_.backward ? 2 * block_ : strip_, share_bytes);
    sums_ = add_rows(own_, strip_, std::max(depth_, width_) * kFloatBytes);
    if (form_.backward) {
      gradient_rows_ = add(Attention::kGradient, true, kRows, block_);
      value_columns_ = add(Attention::kValue, true, kPanels, keys_);
      query_panels_ = add(Attention::kQuery, false, kPanels, block_);
      gradient_panels_ = add(Attention::kGradient, false, kPanels, block_);
      const Matrices shares{
          .stored = packed_,
          .runs = {.sizes = block_, .strides = shares_.pitch / graph::info(packed_).bytes},
          .along_depth = false};
      transposed_ = add_operand(library, 0, shares, kRows, kKeysTransposed, block_);
      key_totals_ = add_rows(totals_, keys_, depth_ * kFloatBytes);
      value_totals_ = add_rows(totals_, keys_, width_ * kFloatBytes);
      add_ = library.get(microkernels::Epilogue{.accumulates = true});
    }
    if (parts_ == 1) own_totals_ = own_.add(totals_.bytes());
    scratch_ = own_.add(scratch_bytes_);
  }

  void pack(const Memory& memory, const Packed& operand, const std::byte* matrix, Span rows,
            Span columns) const {
    if (!operand.matrices.along_depth) std::swap(rows, columns);
    operand.packer.pack(matrix, rows, columns,
                        {operand.rows.at(memory.own), operand.rows.pitch, operand.panel_step},
                        memory.own + scratch_);
  }

  void pack_rows(const Memory& memory, const Packed& operand, int64_t head, Span rows) const {
    const bool is_wide =
        operand.tensor == Attention::kValue || operand.tensor == Attention::kGradient;
    pack(memory, operand, memory.tensors[operand.tensor] + operand.matrices.start_of(head), rows,
         {0, is_wide ? width_ : depth_});
  }

  /// `arguments` has all but rhs and the hints.
  void multiply(Tile::Arguments arguments, const Memory& memory, const Packed& rhs, int64_t columns,
                int64_t depth, Hints& hints) const {
    const int64_t whole = unit_.panel_vectors(packed_);
    const int64_t vectors = count_of(columns, lanes_);
    arguments.rhs = rhs.rows.at(memory.own);
    arguments.rhs_step = rhs.rows.pitch;
    arguments.panels = vectors / whole;
    arguments.panel_step = rhs.panel_step;
    arguments.depth = units_of(depth);
    arguments.hints = &hints;
    if (arguments.panels > 0) tiles_[whole](arguments);
    if (vectors % whole == 0) return;
    arguments.rhs += arguments.panels * rhs.panel_step;
    arguments.sums += arguments.panels * whole * unit_.bytes;
    arguments.panels = 1;
    tiles_[vectors % whole](arguments);
  }

  Block block_in(int64_t shared_head, int64_t number) const {
    const Span queries = block_of(number % blocks_, block_, queries_);
    const bool skips = form_.causal && !has_mask_gradient();
    return {shared_head * group_ + number / blocks_, queries,
            skips ? std::min(keys_, rounded_up(queries.end, strip_)) : keys_};
  }

  /// A head is a short run in each of many rows, which the processor does not see coming. So a
  /// block fetches the next one's rows, and its share of the next head's keys and values.
  void look_ahead(Addresses tensors, int64_t shared_head, int64_t number, Hints& hints) const {
    const auto fetch = [&](const auto& each, int64_t head, Span rows, int64_t columns) {
      const Matrices& x = each.matrices;
      hints.add({tensors[each.tensor] + x.start_of(head) + rows.begin * x.step(), x.step(),
                 length_of(rows), columns * x.element_bytes()});
    };
    const int64_t count = group_ * blocks_;
    const bool is_last = number + parts_ >= count;
    const bool has_next_head = parts_ == 1 && shared_head + 1 < heads_;
    if (!is_last || has_next_head) {
      const Block next =
          is_last ? block_in(shared_head + 1, 0) : block_in(shared_head, number + parts_);
      fetch(results_[0], next.head, next.queries, form_.backward ? depth_ : width_);
      fetch(*query_rows_, next.head, next.queries, depth_);
      if (form_.backward) fetch(*gradient_rows_, next.head, next.queries, width_);
    }
    if (!has_next_head || keys_ * (depth_ + width_) * graph::info(dtype_).bytes > kMostFetchedBytes)
      return;
    const Span keys{number * keys_ / count, (number + 1) * keys_ / count};
    fetch(*key_columns_, shared_head + 1, keys, depth_);
    fetch(form_.backward ? *value_columns_ : *by_key_, shared_head + 1, keys, width_);
    if (!form_.backward) return;
    fetch(results_[Attention::kKey], shared_head, keys, depth_);
    fetch(results_[Attention::kValue], shared_head, keys, width_);
  }

  void attend(const Memory& memory, int64_t shared_head, int64_t part) const {
    pack_rows(memory, *key_columns_, shared_head, {0, keys_});
    pack_rows(memory, *by_key_, shared_head, {0, keys_});
    if (form_.backward) {
      pack_rows(memory, *value_columns_, shared_head, {0, keys_});
      std::memset(memory.totals, 0, totals_.bytes());
    }
    for (int64_t number = part; number < group_ * blocks_; number += parts_) {
      const Block block = block_in(shared_head, number);
      Hints hints;
      look_ahead(memory.tensors, shared_head, number, hints);
      pack_rows(memory, *query_rows_, block.head, block.queries);
      if (form_.backward) pack_rows(memory, *gradient_rows_, block.head, block.queries);
      for (int64_t row = 0; row < length_of(block.queries); row += strip_)
        attend_with_strip(memory, block, row, hints);
      if (!form_.backward) continue;
      add_to_totals(memory, block, shares_.at(memory.own, block_), *query_panels_, key_totals_,
                    depth_);
      add_to_totals(memory, block, shares_.at(memory.own), *gradient_panels_, value_totals_,
                    width_);
    }
    if (form_.backward && parts_ == 1) write_totals(memory.tensors, shared_head, memory.totals);
  }

  void attend_with_strip(const Memory& memory, const Block& block, int64_t row,
                         Hints& hints) const {
    const Span queries{block.queries.begin + row,
                       std::min(block.queries.begin + row + strip_, block.queries.end)};
    const auto score = [&](const Packed& lhs, const Packed& rhs, int64_t depth, std::byte* scores) {
      multiply({.lhs = lhs.rows.at(memory.own, row),
                .lhs_step = lhs.rows.pitch,
                .sums = scores,
                .sums_step = scores_.pitch},
               memory, rhs, padded(block.keys), depth, hints);
    };
    const Addresses tensors = memory.tensors;
    const Softmax::Arguments softmax{
        .rows = length_of(queries),
        .seen_keys = form_.causal ? queries.begin + 1 : keys_,
        .growth = form_.causal ? 1 : 0,
        .keys = keys_,
        .length = padded(block.keys),
        .scores = scores_.at(memory.own),
        .gradients = scores_.at(memory.own, strip_),
        .scores_step = scores_.pitch,
        .mask = mask_ ? tensors[form_.mask_operand()] + mask_->start_of(block.head) +
                            queries.begin * mask_->step()
                      : nullptr,
        .mask_step = mask_ ? mask_->step() : 0,
        .shares = shares_.at(memory.own, form_.backward ? row : 0),
        .slopes = form_.backward ? shares_.at(memory.own, block_ + row) : nullptr,
        .shares_step = shares_.pitch,
        .scale = tensors[Attention::kScale],
        .rate = tensors[Attention::kRate],
        .seed = tensors[Attention::kSeed],
        .counter = tensors[Attention::kCounter],
        .position = (block.head * queries_ + queries.begin) * keys_};
    score(*query_rows_, *key_columns_, depth_, softmax.scores);
    if (form_.backward) score(*gradient_rows_, *value_columns_, width_, softmax.gradients);
    softmax_(softmax);

    const int64_t columns = form_.backward ? depth_ : width_;
    multiply({.lhs = form_.backward ? softmax.slopes : softmax.shares,
              .lhs_step = shares_.pitch,
              .sums = sums_.at(memory.own),
              .sums_step = sums_.pitch},
             memory, *by_key_, columns, block.keys, hints);
    write(tensors, results_[0], block.head, queries, columns, sums_.at(memory.own), sums_.pitch);
    if (has_mask_gradient())
      write(tensors, results_[3], block.head, queries, keys_, softmax.gradients, scores_.pitch);
  }

  void add_to_totals(const Memory& memory, const Block& block, const std::byte* weights,
                     const Packed& rhs, const Rows& totals, int64_t columns) const {
    pack_rows(memory, rhs, block.head, block.queries);
    Hints none;
    for (int64_t chunk = 0; chunk * kKeysTransposed < block.keys; ++chunk) {
      const Span keys = block_of(chunk, kKeysTransposed, block.keys);
      pack(memory, *transposed_, weights, {0, length_of(block.queries)}, keys);
      multiply({.strips = count_of(length_of(keys), strip_),
                .lhs = transposed_->rows.at(memory.own),
                .lhs_step = transposed_->rows.pitch,
                .sums = totals.at(memory.totals, keys.begin),
                .sums_step = totals.pitch,
                .adds = 1},
               memory, rhs, columns, length_of(block.queries), none);
    }
  }

  void write_totals(Addresses tensors, int64_t head, std::byte* totals) const {
    for (int64_t part = 1; part < parts_; ++part)
      add_({.sums = totals + part * totals_.bytes(),
            .rows = &totals,
            .count = 1,
            .length = totals_.bytes() / kFloatBytes});
    write(tensors, results_[Attention::kKey], head, {0, keys_}, depth_, key_totals_.at(totals),
          key_totals_.pitch);
    write(tensors, results_[Attention::kValue], head, {0, keys_}, width_, value_totals_.at(totals),
          value_totals_.pitch);
  }

  static void write(Addresses tensors, const Written& result, int64_t head, Span rows,
                    int64_t columns, const std::byte* sums, int64_t pitch) {
    result.finisher.write({.result = tensors[result.tensor]}, head, rows, {0, columns}, sums,
                          pitch);
  }

  Attention form_;
  microkernels::VectorUnit unit_;
  Dtype dtype_;
  Dtype packed_;
  int64_t lanes_;
  int64_t strip_;
  int64_t queries_;
  int64_t depth_;
  int64_t keys_;
  int64_t width_;
  /// The shared heads of all samples, and how many of the query's heads each serves.
  int64_t heads_;
  int64_t group_;
  int64_t block_;
  int64_t blocks_;
  int64_t parts_;
  int threads_;

  std::optional<Matrices> mask_;
  std::vector<Written> results_;
  Linked<Softmax> softmax_;
  /// By their vectors.
  std::array<Linked<Tile>, 5> tiles_{};
  Linked<microkernels::Epilogue> add_;

  Partition own_;
  std::optional<Packed> query_rows_;
  std::optional<Packed> key_columns_;
  /// What a sum over the keys multiplies: the value, or in backward the key.
  std::optional<Packed> by_key_;
  std::optional<Packed> gradient_rows_;
  std::optional<Packed> value_columns_;
  std::optional<Packed> query_panels_;
  std::optional<Packed> gradient_panels_;
  std::optional<Packed> transposed_;
  /// A strip of scores and one of gradients; a block of shares and one of slopes; a strip of a
  /// result.
  Rows scores_;
  Rows shares_;
  Rows sums_;
  int64_t own_totals_ = 0;
  int64_t scratch_ = 0;
  int64_t scratch_bytes_ = 0;
  Partition totals_;
  Rows key_totals_;
  Rows value_totals_;
};

bool accepts(const Target&, const Call& call) {
  const auto has_runs = [](const Call::Buffer& tensor) {
    return tensor.layout.rank() == 0 || tensor.layout.strides.back() == 1 ||
           tensor.layout.sizes.back() == 1;
  };
  const Call::Buffer& query = call.operands[Attention::kQuery];
  return graph::widened(query.dtype) == kFloat32 && query.layout.sizes[2] >= kLeastQueries &&
         std::ranges::all_of(call.operands, has_runs) &&
         std::ranges::all_of(call.results, has_runs);
}

std::unique_ptr<Thunk> prepare(const Call& call, ThunkContext& context) {
  return std::make_unique<TiledAttention>(context.microkernels, call, context.threads);
}

}  // namespace

extern const ThunkKind kAttention = {"attention", accepts, prepare};

}  // namespace tarry::runtime::cpu
