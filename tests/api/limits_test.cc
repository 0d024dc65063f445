// A tensor has at most 8 axes and 2^48 elements, and a recording is cut once it is too long.

#include <cstdint>
#include <functional>
#include <vector>

#include "tests/api/assertions.h"

namespace tarry::test {
namespace {

constexpr int64_t kMost = int64_t{1} << 48;
/// A square of this side has the most elements.
constexpr int64_t kSide = int64_t{1} << 24;
constexpr const char* kTooLarge = "more than 281474976710656 elements";

/// It takes no memory.
Tensor vast(const Dims& sizes, Dtype dtype = kFloat32) { return zeros({}, dtype).expand(sizes); }

TEST(Limits, NoOpGivesANinthAxis) {
  const Tensor deepest = zeros({1, 1, 1, 1, 1, 1, 1, 1}, kInt64);
  const Tensor table = ones({2, 3});
  // Every op that is given a shape takes it as a Dims.
  EXPECT_THROW(zeros({1, 1, 1, 1, 1, 1, 1, 1, 1}), Error);
  EXPECT_THROW(deepest.view(std::vector<int64_t>(9, 1)), Error);
  EXPECT_REFUSED(deepest.unsqueeze(0), "unsqueeze", "at most 8");
  EXPECT_REFUSED(stack({deepest, deepest}), "stack", "at most 8");
  EXPECT_REFUSED(embedding(table, deepest), "embedding", "at most 8");
  EXPECT_REFUSED(table.index({deepest}), "index", "more than 8 axes");
  EXPECT_REFUSED(table.index_put_({deepest}, ones({})), "index_put_", "more than 8 axes");
  EXPECT_REFUSED(distributed::ProcessGroup().all_gather(deepest), "all_gather", "at most 8");
}

TEST(Limits, OpsWorkOnEightAxes) {
  const Dims shape = {2, 2, 2, 2, 2, 2, 2, 2};
  const Tensor x = arange(256).to(kFloat32).view(shape).requires_grad_();
  const Tensor reversed = x.permute({7, 6, 5, 4, 3, 2, 1, 0});
  const Tensor total = (x + reversed).sum({0, 2, 4, 6}).sum() + x.matmul(ones({2})).sum() +
                       reversed.matmul(ones(shape)).sum();
  total.backward();
  EXPECT_EQ(total.item<float>(), 5 * (255 * 256 / 2));
  EXPECT_EQ(x.grad().to_vector<float>(), std::vector<float>(256, 5));
  EXPECT_EQ(x.argmax(3).to_vector<int64_t>(), std::vector<int64_t>(128, 1));
}

TEST(Limits, ATensorMayHaveTheMostElements) {
  EXPECT_EQ(zeros({kSide, kSide}).numel(), kMost);
  EXPECT_EQ((vast({kSide, 1}) + vast({kSide})).numel(), kMost);
  EXPECT_EQ(ones({}).expand({kMost})[kMost - 1].item<float>(), 1);
}

TEST(Limits, NoReadIsLargerThanTheHostsMemory) {
  const Tensor x = vast({kMost});
  EXPECT_REFUSED(x.to_vector<float>(), "to_vector()", "out of memory", "1125899906842624 bytes");
  EXPECT_EQ(x.slice(0, 0, 3).to_vector<float>(), std::vector<float>(3, 0));
}

TEST(Limits, NoTensorIsMadeWithMore) {
  const Dims shape = {kSide, kSide + 1};
  EXPECT_REFUSED(zeros(shape), "zeros", kTooLarge);
  EXPECT_REFUSED(ones(shape), "ones", kTooLarge);
  EXPECT_REFUSED(full(shape, 2), "full", kTooLarge);
  EXPECT_REFUSED(tensor({1}, shape), "tensor", kTooLarge);
  EXPECT_REFUSED(arange(kMost + 1), "arange", kTooLarge);
  EXPECT_REFUSED(rand(shape), "rand", kTooLarge);
  EXPECT_REFUSED(randn(shape), "randn", kTooLarge);
  EXPECT_REFUSED(randint(2, shape), "randint", kTooLarge);
  EXPECT_REFUSED(nn::Linear(kMost, 2), "Linear", kTooLarge);
  EXPECT_REFUSED(nn::Embedding(kMost, 2), "Embedding", kTooLarge);
  EXPECT_REFUSED(nn::Conv(kSide, kSide, 2), "Conv", kTooLarge);
  EXPECT_REFUSED(nn::LayerNorm({kMost, 2}), "LayerNorm", kTooLarge);
  EXPECT_REFUSED(nn::BatchNorm(kMost + 1), "BatchNorm", kTooLarge);
}

TEST(Limits, NoOpGrowsATensorToMore) {
  const Tensor column = vast({kSide, 1});
  const Tensor row = vast({1, kSide + 1});
  const Tensor largest = vast({kMost});
  EXPECT_REFUSED(column.expand({kSide, kSide + 1}), "expand", kTooLarge);
  EXPECT_REFUSED(column + row, "add", kTooLarge);
  EXPECT_REFUSED(where(column > 0, row, row), "where", kTooLarge);
  EXPECT_REFUSED(column.matmul(row), "matmul", kTooLarge);
  EXPECT_REFUSED(vast({kSide, 1, 1, 1}).matmul(vast({kSide + 1, 1, 1})), "matmul", kTooLarge);
  EXPECT_REFUSED(linear(column, row.t()), "linear", kTooLarge);
  EXPECT_REFUSED(cat({largest, ones({1})}), "cat", kTooLarge);
  EXPECT_REFUSED(stack({largest, largest}), "stack", kTooLarge);
  EXPECT_REFUSED(pad(largest, {0, 1}), "pad", kTooLarge);

  const Tensor indices = vast({kSide}, kInt64);
  EXPECT_REFUSED(row.index_select(0, indices), "index_select", kTooLarge);
  EXPECT_REFUSED(embedding(row, indices), "embedding", kTooLarge);
  EXPECT_REFUSED(row.index({indices}), "index", kTooLarge);

  const Tensor line = vast({1, 1, kSide});
  EXPECT_REFUSED(conv(line, vast({kSide + 1, 1, 1})), "conv", kTooLarge);
  EXPECT_REFUSED(conv_transpose(line, vast({1, kSide + 1, 1})), "conv_transpose", kTooLarge);
  EXPECT_REFUSED(max_pool(vast({1, 1, 1, 1, 1}), kSide, {.padding = kSide / 2}), "max_pool",
                 kTooLarge);

  // First the scores, and then the result.
  const char* attention = "scaled_dot_product_attention";
  EXPECT_REFUSED(scaled_dot_product_attention(column, row.t(), row.t()), attention, kTooLarge);
  EXPECT_REFUSED(scaled_dot_product_attention(column, vast({1, 1}), row), attention, kTooLarge);
}

TEST(Limits, SizesWhoseProductOrSumWrapsAreRefusedToo) {
  EXPECT_REFUSED(zeros({kMost, 1 << 16}), "zeros", kTooLarge);
  EXPECT_REFUSED(zeros({0}).view({0, kMost, kMost}), "view", kTooLarge);
  EXPECT_REFUSED(cat(std::vector(1 << 16, vast({kMost}))), "cat", kTooLarge);
}

TEST(Limits, ARecordingIsCutBetweenItsLimitAndTwiceThat) {
  constexpr int kLimit = 131'072;
  // Each result is dropped or overwritten, so the recording grows and its graph stays small.
  const struct {
    const char* way;
    int nodes;
    std::function<void(const Tensor& x, const Tensor& kept)> grow;
  } cases[] = {
      {"an op", 1, [](const Tensor& x, const Tensor&) { x + x; }},
      {"a write", 1, [](const Tensor&, const Tensor& kept) { kept.fill_(3); }},
      {"a formula", 6, [](const Tensor& x, const Tensor&) { x.sigmoid(); }},
  };
  for (const auto& [way, nodes, grow] : cases) {
    SCOPED_TRACE(way);
    const Tensor x = tensor({1.0, 2.0});
    mark_step();
    metrics::clear();
    const Tensor kept = full({2}, 3.0);
    // The nodes of `x` and `kept`.
    int recorded = 2;
    for (; recorded <= 2 * kLimit && metrics::graph_count() == 0; recorded += nodes) grow(x, kept);
    EXPECT_GT(recorded, kLimit);
    EXPECT_EQ(metrics::graph_count(), 1);
    EXPECT_TRUE(holds_list(kept, {3, 3}));
  }
}

}  // namespace
}  // namespace tarry::test
