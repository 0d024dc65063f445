// Attention runs on a block of queries at a time, against all the keys that they see:
//
//            keys
//   queries  ####........     A block's scores live only until its matmul with the values, so
//            ########....     memory is linear in the length. Backward computes them again.
//            ############     Under a causal mask, the dots are never computed.
//
// With 16-bit operands, the scores and all that lies between two matmuls are float32. The shares
// and the scores' gradients are rounded as they enter the next matmul, as in FlashAttention.
//
// Every tensor here is [samples, shared heads, heads of each, rows, columns].

#include "graph/attention.h"

#include "lowering/transforms/legalize/expansions.h"
#include "lowering/transforms/legalize/tensor_builder.h"

namespace tarry::lowering {
namespace {

using graph::Attention;
using graph::Layout;
using graph::Op;
using mlir::Value;

constexpr size_t kGroup = 2;
constexpr size_t kRows = 3;
constexpr size_t kColumns = 4;
/// Each number of keys needs kernels of its own, so a causal mask skips in steps of this fraction.
constexpr int64_t kKeyCounts = 8;
constexpr double kInfinity = std::numeric_limits<double>::infinity();

class BlockedAttention : TensorBuilder {
 public:
  BlockedAttention(ir::AttentionOp op, int64_t block_queries)
      : TensorBuilder(op),
        op_(op),
        block_queries_(block_queries),
        operand_dtype_(ir::type_of(op.getResult(0)).dtype),
        dtype_(graph::widened(operand_dtype_)) {
    const Dims query = sizes(op.getOperand(Attention::kQuery));
    const Dims key = sizes(op.getOperand(Attention::kKey));
    scores_ = {query[0], key[1], query[1] / key[1], query[2], key[2]};
  }

  llvm::SmallVector<Value> run() {
    for (const mlir::OpResult result : op_.getResults()) {
      // The gradients of the key and the value are sums over the blocks.
      const bool is_summed = result.getResultNumber() == Attention::kKey ||
                             result.getResultNumber() == Attention::kValue;
      results_.push_back(
          constant(is_summed ? dtype_ : ir::type_of(result).dtype, 0, grouped(sizes(result))));
    }
    for (first_ = 0; first_ < scores_[kRows]; first_ += block_queries_) {
      queries_ = std::min(block_queries_, scores_[kRows] - first_);
      const int64_t step =
          llvm::alignTo(llvm::divideCeilSigned(scores_[kColumns], kKeyCounts), block_queries_);
      keys_ = op_.getCausal()
                  ? std::min<int64_t>(llvm::alignTo(first_ + queries_, step), scores_[kColumns])
                  : scores_[kColumns];
      op_.getBackward() ? backward() : forward();
    }
    for (auto [value, result] : llvm::zip(results_, op_.getResults()))
      value = convert(reshape(value, sizes(result)), ir::type_of(result).dtype);
    return results_;
  }

 private:
  void forward() {
    const Value weights =
        exponentials(multiply(queries(Attention::kQuery), transposed(keys(Attention::kKey))));
    const Value shares = dropped(map(Op::Mul, {weights, inverse_total(weights)}), kept());
    write_queries(results_[0], multiply(rounded(shares), keys(Attention::kValue), operand_dtype_));
  }

  void backward() {
    const Value query = queries(Attention::kQuery);
    const Value gradient = queries(Attention::kGradient);
    // With both matmuls first, all that lies between them and the next three is one kernel.
    const Value scores = multiply(query, transposed(keys(Attention::kKey)));
    const Value by_dropped = multiply(gradient, transposed(keys(Attention::kValue)));

    const Value weights = exponentials(scores);
    const Value inverse = inverse_total(weights);
    const Value keep = kept();
    const Value by_share = dropped(by_dropped, keep);
    const Value mean =
        map(Op::Mul, {reduce(Op::Sum, map(Op::Mul, {weights, by_share}), kColumns), inverse});
    const Value shares = map(Op::Mul, {weights, inverse});
    const Value by_score = map(Op::Mul, {shares, map(Op::Sub, {by_share, mean})});
    const Value by_unscaled = rounded(map(Op::Mul, {by_score, op_.getOperand(Attention::kScale)}));
    const Value used = rounded(dropped(shares, keep));

    write_queries(results_[0], multiply(by_unscaled, keys(Attention::kKey), operand_dtype_));
    add_to_keys(results_[1], multiply(transposed(by_unscaled), query));
    add_to_keys(results_[2], multiply(transposed(used), gradient));
    if (results_.size() > 3)
      results_[3] = update(results_[3], block(), convert(by_score, ir::type_of(results_[3]).dtype));
  }

  Value multiply(Value a, Value b, Dtype result) { return matmul(a, b, result, op_.getTf32()); }
  Value multiply(Value a, Value b) { return multiply(a, b, dtype_); }
  Value rounded(Value x) { return convert(x, operand_dtype_); }
  Value number(double value) { return constant(dtype_, value); }

  /// Of the scaled and masked scores, less each row's greatest.
  Value exponentials(Value scores) {
    const auto hide_unless = [&](Value seen) {
      scores = map(Op::Where, {seen, scores, number(-kInfinity)});
    };
    scores = map(Op::Mul, {scores, op_.getOperand(Attention::kScale)});
    if (op_.getNumOperands() > Attention{.backward = op_.getBackward()}.mask_operand()) {
      const Value mask = view(op_.getOperands().back(), block());
      if (ir::type_of(mask).dtype == kBool) {
        hide_unless(mask);
      } else {
        scores = map(Op::Add, {scores, convert(mask, dtype_)});
      }
    }
    if (op_.getCausal()) {
      const Value rows = slice(iota({scores_[kRows], 1}), 0, first_, queries_);
      hide_unless(map(Op::Le, {broadcast(iota(keys_), sizes(scores)), rows}));
    }
    const Value greatest = reduce(Op::Max, scores, kColumns);
    const Value shift =
        map(Op::Where, {map(Op::Eq, {greatest, number(-kInfinity)}), number(0), greatest});
    return map(Op::Exp, map(Op::Sub, {scores, shift}));
  }

  Value inverse_total(Value weights) {
    const Value total = reduce(Op::Sum, weights, kColumns);
    return map(Op::Where,
               {map(Op::Eq, {total, number(0)}), total, map(Op::Div, {number(1), total})});
  }

  /// Null without dropout.
  Value kept() {
    constexpr int kBits = std::numeric_limits<float>::digits;
    if (!op_.getDrops()) return nullptr;
    const Value bits =
        map(Op::Philox, {view(iota(scores_), block()), op_.getOperand(Attention::kSeed),
                         op_.getOperand(Attention::kCounter)});
    const Value high = convert(map(Op::ShiftRight, {bits, constant(kInt64, 64 - kBits)}), kFloat32);
    return map(Op::Le, {op_.getOperand(Attention::kRate),
                        map(Op::Mul, {high, constant(kFloat32, 1.0 / (1 << kBits))})});
  }

  Value dropped(Value x, Value keep) {
    if (!keep) return x;
    const Value left = map(Op::Sub, {number(1), convert(op_.getOperand(Attention::kRate), dtype_)});
    return map(Op::Where, {keep, map(Op::Mul, {x, map(Op::Div, {number(1), left})}), number(0)});
  }

  Dims grouped(const Dims& sizes) const {
    return {sizes[0], scores_[1], sizes[1] / scores_[1], sizes[2], sizes[3]};
  }

  /// This block's part of all the scores.
  Layout block() const {
    Layout layout = Layout::dense(scores_);
    layout.sizes[kRows] = queries_;
    layout.sizes[kColumns] = keys_;
    layout.offset = first_ * layout.strides[kRows];
    return layout;
  }

  Value rows(Attention::Operand operand, int64_t first, int64_t count) {
    const Value whole = op_.getOperand(operand);
    const Value part = slice(reshape(whole, grouped(sizes(whole))), kRows, first, count);
    Dims each_head = sizes(part);
    each_head[kGroup] = scores_[kGroup];
    return broadcast(part, each_head);
  }
  Value queries(Attention::Operand operand) { return rows(operand, first_, queries_); }
  Value keys(Attention::Operand operand) { return rows(operand, 0, keys_); }

  void write_queries(Value& whole, Value part) {
    whole = update(whole, window(sizes(whole), kRows, first_, queries_), part);
  }
  void add_to_keys(Value& whole, Value part) {
    whole = add_into(whole, window(sizes(whole), kRows, 0, keys_), reduce(Op::Sum, part, kGroup));
  }

  ir::AttentionOp op_;
  int64_t block_queries_;
  Dtype operand_dtype_;
  /// The accumulator's.
  Dtype dtype_;
  Dims scores_;
  llvm::SmallVector<Value> results_;
  /// The block that is being written.
  int64_t first_ = 0;
  int64_t queries_ = 0;
  int64_t keys_ = 0;
};

}  // namespace

llvm::SmallVector<Value> expand_attention(ir::AttentionOp op, int64_t block_queries) {
  return BlockedAttention(op, block_queries).run();
}

}  // namespace tarry::lowering
