#pragma once

#include <array>
#include <bit>
#include <optional>
#include <string_view>

#include "graph/call.h"

namespace tarry::graph {

/// Attention as a library runs it, with the scores kept on the chip. This is a call and no
/// primitive. It differs from graph/attention.h in what passes from forward to backward:
///
///   forward    query, key, value                                ->  output, statistics
///   backward   query, key, value, output, gradient, statistics  ->  their three gradients
///
/// The statistics are each query's log-sum-exp. A bias is finite, and its first three axes may have
/// size one. Its gradient, if that is asked for, is the last result.
struct FlashAttention {
  static constexpr std::string_view kName = "flash_attention";
  /// The words from one piece's seed to the next, so that each is aligned as a tensor is.
  static constexpr int64_t kSeedStride = 2;

  /// In their order. A call has those that type_of() gives a type.
  enum Operand : uint8_t {
    kQuery,
    kKey,
    kValue,
    kBias,
    /// Dropout draws anew in each piece, under that piece's seed.
    kSeeds,
    kOffset,
    kOutput,
    kGradient,
    kStatistics,
    /// The two lengths, for each sample. Without them, cuDNN's backward pass scores the rest of a
    /// last tile as zero, which overflows in a row whose own scores are all far below zero.
    kQueryCounts,
    kKeyCounts,
    kOperandCount,
  };

  /// The samples and shared heads that one launch takes.
  struct Piece {
    int64_t samples = 1;
    int64_t shared_heads = 1;
  };

  bool causal = false;
  bool backward = false;
  bool biased = false;
  bool bias_gradient = false;
  /// Each is the bits of a double.
  Word scale_bits = 0;
  Word rate_bits = 0;
  /// If there are any, the three gradients are one result, and lie in it by these.
  Dims offsets;
  std::array<Dims, 3> strides;

  /// These are no attributes, since the operands have them.
  Type query;
  Type key;
  Type value;
  Type bias;

  static void fields(auto& self, auto visit) {
    visit("causal", self.causal);
    visit("backward", self.backward);
    visit("biased", self.biased);
    visit("bias_gradient", self.bias_gradient);
    visit("scale_bits", self.scale_bits);
    visit("rate_bits", self.rate_bits);
    visit("offsets", self.offsets);
    visit("query_strides", self.strides[kQuery]);
    visit("key_strides", self.strides[kKey]);
    visit("value_strides", self.strides[kValue]);
  }

  /// Throws unless the call's operands and results fit its attributes.
  static FlashAttention of(const Call& call);
  /// With every buffer dense.
  Call call() const;

  double scale() const { return std::bit_cast<double>(scale_bits); }
  double rate() const { return std::bit_cast<double>(rate_bits); }
  bool drops() const { return rate() > 0; }
  bool is_packed() const { return !offsets.empty(); }
  Dims score_sizes() const {
    return {query.sizes[0], query.sizes[1], query.sizes[2], key.sizes[2]};
  }

  std::optional<Type> type_of(Operand operand) const;
  /// Its place among the call's operands.
  size_t position_of(Operand operand) const;
  /// Where the gradient of the query, the key or the value lies in a packed result.
  Layout packed_layout(Operand operand) const;

  /// A backward pass that repeats bit for bit stores its scores' gradients, so it runs in pieces.
  /// Dropout's bits depend on the place in a piece, so its forward pass has the same ones.
  Piece piece() const;
  int64_t piece_count() const;
  /// The bytes that one piece of the backward pass stores.
  int64_t stored_bytes(Piece piece) const;

  /// With no mask of either kind. Whoever runs both directions of this runs every call with dropout
  /// on such tensors, so that two graphs never draw different bits for one.
  FlashAttention unmasked(bool is_backward) const;
};

}  // namespace tarry::graph
