#include "graph/flash_attention.h"

#include <algorithm>

#include "graph/fail.h"

namespace tarry::graph {
namespace {

/// The most queries or keys in a tile of the library's.
constexpr int64_t kTile = 128;
/// A piece of this size fills any GPU.
constexpr int64_t kMaxStoredBytes = int64_t{512} << 20;
/// The samples lie on an axis of a grid, which ends at 65,535.
constexpr int64_t kMaxSamples = 1 << 15;

int64_t in_whole_tiles(int64_t length) { return (length + kTile - 1) / kTile * kTile; }

/// Pieces of one size need only one plan, so their size divides the count. It is the greatest such
/// up to `limit`, unless that would leave the GPU idle and there is one of up to four times as
/// much.
int64_t piece_size(int64_t count, int64_t limit) {
  limit = std::clamp<int64_t>(limit, 1, count);
  int64_t below = limit;
  while (count % below != 0) --below;
  for (int64_t above = limit; 4 * below <= limit && above <= 4 * limit; ++above) {
    if (count % above == 0 && above <= kMaxSamples) return above;
  }
  return below;
}

void check_shapes(const FlashAttention& form) {
  const Dims& query = form.query.sizes;
  const Dims& key = form.key.sizes;
  if (query.size() != 4 || key.size() != 4 || form.value.sizes.size() != 4 ||
      form.query.numel() == 0 || form.key.numel() == 0 || key[0] != query[0] ||
      query[1] % key[1] != 0 || key[3] != query[3] ||
      with_erased(key, 3) != with_erased(form.value.sizes, 3)) {
    fail("{}: a query of {}, a key of {} and a value of {} do not fit", FlashAttention::kName,
         query, key, form.value.sizes);
  }
  check_same_dtype(FlashAttention::kName, form.query, form.key);
  check_same_dtype(FlashAttention::kName, form.query, form.value);
  const Dims scores = form.score_sizes();
  check_sizes(FlashAttention::kName, scores);
  if (form.biased && (form.bias.sizes.size() != 4 || form.bias.sizes[3] != key[2] ||
                      broadcast_sizes(FlashAttention::kName, scores, form.bias.sizes) != scores)) {
    fail("{}: a bias of {} does not fit scores of {}", FlashAttention::kName, form.bias.sizes,
         scores);
  }
}

}  // namespace

FlashAttention FlashAttention::of(const Call& call) {
  auto form = call.get<FlashAttention>();
  if (call.operands.size() <= (form.biased ? kBias : kValue))
    fail("{}: it cannot have {} operands", kName, call.operands.size());
  form.query = call.operands[kQuery].type();
  form.key = call.operands[kKey].type();
  form.value = call.operands[kValue].type();
  if (form.biased) form.bias = call.operands[kBias].type();
  check_shapes(form);

  const Call expected = form.call();
  const auto type = &Call::Buffer::type;
  if (!std::ranges::equal(call.operands, expected.operands, {}, type, type) ||
      !std::ranges::equal(call.results, expected.results, {}, type, type))
    fail("{}: its operands and results do not fit its attributes", kName);
  if (form.is_packed()) {
    if (!form.backward || form.offsets.size() != form.strides.size())
      fail("{}: only three gradients can be packed", kName);
    for (const Operand operand : {kQuery, kKey, kValue})
      check_view(call.results[0].type(), form.packed_layout(operand));
  }
  return form;
}

Call FlashAttention::call() const {
  Call call{.name = std::string(kName), .attributes = to_named(*this)};
  for (uint8_t operand = 0; operand < kOperandCount; ++operand) {
    if (const std::optional<Type> type = type_of(Operand{operand}))
      call.operands.push_back(Call::Buffer::dense(*type));
  }
  const auto add_result = [&](const Type& type) {
    call.results.push_back(Call::Buffer::dense(type));
  };
  if (!backward) {
    const FlashAttention next = unmasked(/*is_backward=*/true);
    for (const Operand operand : {kOutput, kStatistics}) add_result(*next.type_of(operand));
  } else if (is_packed()) {
    add_result({.dtype = query.dtype, .sizes = query.numel() + key.numel() + value.numel()});
  } else {
    for (const Type& type : {query, key, value}) add_result(type);
  }
  if (bias_gradient) add_result({.dtype = query.dtype, .sizes = score_sizes()});
  return call;
}

std::optional<Type> FlashAttention::type_of(Operand operand) const {
  const auto type_if = [](bool is_taken, Dtype dtype, const Dims& sizes) {
    return is_taken ? std::optional(Type{.dtype = dtype, .sizes = sizes}) : std::nullopt;
  };
  const Dims& sizes = query.sizes;
  switch (operand) {
    case kQuery:
      return query;
    case kKey:
      return key;
    case kValue:
      return value;
    case kBias:
      return type_if(biased, bias.dtype, bias.sizes);
    case kSeeds:
      return type_if(drops(), kInt64, {piece_count(), 1, 1, kSeedStride});
    case kOffset:
      return type_if(drops(), kInt64, {1, 1, 1, 1});
    case kOutput:
    case kGradient:
      return type_if(backward, query.dtype, {sizes[0], sizes[1], sizes[2], value.sizes[3]});
    case kStatistics:
      return type_if(backward, kFloat32, {sizes[0], sizes[1], sizes[2], 1});
    case kQueryCounts:
    case kKeyCounts:
      return type_if(backward && (sizes[2] % kTile != 0 || key.sizes[2] % kTile != 0), kInt32,
                     {sizes[0], 1, 1, 1});
    case kOperandCount:
      break;
  }
  return std::nullopt;
}

size_t FlashAttention::position_of(Operand operand) const {
  size_t position = 0;
  for (uint8_t earlier = 0; earlier < operand; ++earlier)
    position += type_of(Operand{earlier}) ? 1 : 0;
  return position;
}

Layout FlashAttention::packed_layout(Operand operand) const {
  return {
      .sizes = type_of(operand)->sizes, .strides = strides[operand], .offset = offsets[operand]};
}

int64_t FlashAttention::stored_bytes(Piece piece) const {
  return piece.samples * piece.shared_heads * (query.sizes[1] / key.sizes[1]) *
         in_whole_tiles(query.sizes[2]) * in_whole_tiles(key.sizes[2]) * info(query.dtype).bytes;
}

FlashAttention::Piece FlashAttention::piece() const {
  const int64_t samples = key.sizes[0];
  const int64_t heads = key.sizes[1];
  // A bias may be as large as the scores, and the library's indices have 32 bits.
  const bool is_bounded = backward || drops() || (biased && bias.bytes() > kMaxStoredBytes);
  const int64_t most_heads = is_bounded ? kMaxStoredBytes / stored_bytes({}) : samples * heads;
  return {.samples = piece_size(samples, std::min(most_heads / heads, kMaxSamples)),
          .shared_heads = piece_size(heads, most_heads)};
}

int64_t FlashAttention::piece_count() const {
  const Piece each = piece();
  return key.sizes[0] / each.samples * (key.sizes[1] / each.shared_heads);
}

FlashAttention FlashAttention::unmasked(bool is_backward) const {
  return {.backward = is_backward,
          .scale_bits = scale_bits,
          .rate_bits = rate_bits,
          .query = query,
          .key = key,
          .value = value};
}

}  // namespace tarry::graph
