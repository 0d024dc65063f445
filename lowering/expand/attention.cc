// Attention runs on a block of queries at a time, against all the keys that they see:
//
//            keys
//   queries  ####........     A block's scores live only until its product with the values, so
//            ########....     memory is linear in the length. Backward computes them again.
//            ############     Under a causal mask, the dots are never computed.
//
// Every tensor here is [samples, shared heads, heads of each, rows, columns].

#include "graph/attention.h"

#include "lowering/expand/expansions.h"
#include "lowering/expand/tensor_builder.h"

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
        dtype_(ir::type_of(op.getResult(0)).dtype) {
    const Dims query = sizes(op.getOperand(Attention::kQuery));
    const Dims key = sizes(op.getOperand(Attention::kKey));
    scores_ = {query[0], key[1], query[1] / key[1], query[2], key[2]};
  }

  llvm::SmallVector<Value> run() {
    for (const Value result : op_.getResults())
      results_.push_back(constant(dtype_, 0, grouped(sizes(result))));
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
      value = reshape(value, sizes(result));
    return results_;
  }

 private:
  void forward() {
    const Value weights =
        exponentials(product(queries(Attention::kQuery), transposed(keys(Attention::kKey))));
    const Value shares = dropped(map(Op::Mul, {weights, inverse_total(weights)}), kept());
    write_queries(results_[0], product(shares, keys(Attention::kValue)));
  }

  void backward() {
    const Value query = queries(Attention::kQuery);
    const Value gradient = queries(Attention::kGradient);
    // With both products first, all that lies between them and the next three is one kernel.
    const Value scores = product(query, transposed(keys(Attention::kKey)));
    const Value by_dropped = product(gradient, transposed(keys(Attention::kValue)));

    const Value weights = exponentials(scores);
    const Value inverse = inverse_total(weights);
    const Value keep = kept();
    const Value by_share = dropped(by_dropped, keep);
    const Value mean =
        map(Op::Mul, {reduce(Op::Sum, map(Op::Mul, {weights, by_share}), kColumns), inverse});
    const Value shares = map(Op::Mul, {weights, inverse});
    const Value by_score = map(Op::Mul, {shares, map(Op::Sub, {by_share, mean})});
    const Value by_product = map(Op::Mul, {by_score, op_.getOperand(Attention::kScale)});
    const Value used = dropped(shares, keep);

    write_queries(results_[0], product(by_product, keys(Attention::kKey)));
    add_to_keys(results_[1], product(transposed(by_product), query));
    add_to_keys(results_[2], product(transposed(used), gradient));
    if (results_.size() > 3) results_[3] = update(results_[3], block(), by_score);
  }

  Value product(Value a, Value b) { return matmul(a, b, op_.getTf32()); }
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
        scores = map(Op::Add, {scores, mask});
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
    whole = update(whole, window(whole, kRows, first_, queries_), part);
  }
  void add_to_keys(Value& whole, Value part) {
    whole = add_into(whole, window(whole, kRows, 0, keys_), reduce(Op::Sum, part, kGroup));
  }

  ir::AttentionOp op_;
  int64_t block_queries_;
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
