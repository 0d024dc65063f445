// Sorting, advanced indexing, whole numbers and attention, at their edges.

#include <numeric>

#include <gmock/gmock.h>

#include "tests/api/assertions.h"

namespace tarry::test {
namespace {

using testing::ElementsAre;

std::vector<int64_t> integers(const Tensor& x) { return x.to_vector<int64_t>(); }

TEST(Sorting, IsStableAtLengthsAroundEachPowerOfTwo) {
  for (const int64_t length : {0, 1, 2, 3, 7, 8, 9, 31, 33, 100, 1025}) {
    const Tensor x = randint(10, length);
    const std::vector<int64_t> keys = integers(x);
    std::vector<int64_t> order(length);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, {}, [&](int64_t i) { return std::pair(keys[i], i); });
    EXPECT_EQ(integers(x.argsort()), order);
  }
}

TEST(Sorting, PutsNaNAboveInfinity) {
  const Tensor x = tensor({kNaN, 1.0, kInf, -kInf, kNaN});
  EXPECT_THAT(integers(x.argsort()), ElementsAre(3, 1, 2, 0, 4));
  EXPECT_THAT(integers(std::get<1>(x.topk(3))), ElementsAre(0, 4, 2));
  EXPECT_TRUE(holds_list(std::get<0>(x.topk(2, 0, /*largest=*/false)), {-kInf, 1}));
  EXPECT_EQ(std::get<0>(full({}, 3).sort()).sizes(), Dims());
  EXPECT_REFUSED(x.topk(6), "topk", "6 elements");
}

TEST(AdvancedIndexing, RefusesAnIndexPastItsOwnAxis) {
  const Tensor x = zeros({3, 2});
  EXPECT_REFUSED(x.index({tensor({-4})}).to_vector<float>(), "index", "index -4", "size 3");
  EXPECT_REFUSED(x.index_put_({tensor({0, 2}), tensor({2, 1})}, ones({})), "index_put_", "index 2",
                 "size 2");
  EXPECT_THAT(integers(x), ElementsAre(0, 0, 0, 0, 0, 0));
}

TEST(AdvancedIndexing, WritesThroughAMaskAndKeepsTheLastOfRepeats) {
  const Tensor x = arange(6).view({2, 3});
  x.index_put_({x > 3}, tensor({-1, -2}));
  x.t().index_put_({tensor({0, 0})}, tensor({7, 8, 9, 10}, {2, 2}));
  EXPECT_THAT(integers(x), ElementsAre(9, 1, 2, 10, -1, -2));
  EXPECT_THAT(integers((x < 0).nonzero()), ElementsAre(1, 1, 1, 2));
  EXPECT_EQ(x.index({x > 99}).sizes(), Dims(0));
}

TEST(AdvancedIndexing, RefusesIndicesThatDoNotFit) {
  const Tensor x = zeros({3, 2});
  EXPECT_REFUSED(x.index({{}, {}, tensor({0})}), "index", "too many");
  EXPECT_REFUSED(x.index({tensor({0.5})}), "index", "float32");
  EXPECT_REFUSED(x.index({ones(2, kBool)}), "index", "mask of [2]");
  EXPECT_REFUSED(x.index({tensor({0, 1}), tensor({0, 1, 1})}), "index", "broadcast");
  EXPECT_REFUSED(x.index_put_({tensor({0})}, ones(3)), "index_put_", "broadcast");
}

TEST(WholeNumbers, NoDivisionTraps) {
  const Tensor a = tensor<int64_t>({7, -7, INT64_MIN});
  const Tensor b = tensor({-2, 2, -1});
  EXPECT_THAT(integers(floor_divide(a, b)), ElementsAre(-4, -4, INT64_MIN));
  EXPECT_THAT(integers(a % b), ElementsAre(-1, 1, 0));
  EXPECT_THAT(integers(fmod(a, b)), ElementsAre(1, -1, 0));
  EXPECT_TRUE(
      holds_list(floor_divide(tensor({1.0, 1.0, -1.0}), tensor({0.1, 0.0, kInf})), {9, kInf, -1}));
  EXPECT_REFUSED(a & ones(3), "bitwise_and", "float32");
}

TEST(ClassLosses, IgnoreMinusOneHundredAndAreNaNWithNothingLeft) {
  const Tensor x = zeros({2, 4}).requires_grad_();
  const Tensor loss = cross_entropy(x, tensor({-100, 1}));
  loss.backward();
  EXPECT_TRUE(holds_list(loss.view(1), {std::log(4.0)}));
  EXPECT_TRUE(holds_list(x.grad().flatten(), {0, 0, 0, 0, 0.25, -0.75, 0.25, 0.25}));
  EXPECT_TRUE(holds_list(cross_entropy(x, tensor({-100, -100})).view(1), {kNaN}));
  EXPECT_REFUSED(cross_entropy(x, tensor({0, 1}), {.weight = ones(3)}), "cross_entropy", "[4]",
                 "[3]");
}

TEST(Losses, HaveTheRightSlopeAtTheirEdges) {
  const Tensor p = tensor({0.0, 1.0}).requires_grad_();
  binary_cross_entropy(p, tensor({1.0, 0.0}), Reduction::Sum).backward();
  EXPECT_TRUE(holds_list(p.grad(), {-1e12, 1e12}));
  const Tensor x = zeros(1).requires_grad_();
  const Tensor slope = autograd::grad({huber_loss(x, zeros(1))}, {x}, {.create_graph = true})[0];
  EXPECT_TRUE(holds_list(autograd::grad({slope}, {x})[0], {1}));
  EXPECT_REFUSED(cross_entropy(ones({1, 2}), tensor({0}), {.weight = p}), "cross_entropy",
                 "gradient");
}

TEST(Attention, RefusesOperandsThatDoNotFit) {
  const std::string name = "scaled_dot_product_attention";
  const Tensor x = ones({2, 3, 5, 4});
  const auto attend = [&](const Tensor& key, const AttentionOptions& options = {}) {
    return scaled_dot_product_attention(x, key, key, options);
  };
  EXPECT_REFUSED(attend(ones({2, 2, 5, 4})), name, "[2, 2, 5, 4]");
  EXPECT_REFUSED(attend(ones({2, 3, 5, 3})), name, "do not fit");
  EXPECT_REFUSED(attend(ones(4)), name, "[4]");
  EXPECT_REFUSED(attend(x.to(kFloat64)), name, "float64");
  EXPECT_REFUSED(attend(x, {.mask = ones({5, 4})}), name, "[5, 4]");
  EXPECT_REFUSED(attend(x, {.mask = ones(5, kInt64)}), name, "int64");
  EXPECT_REFUSED(attend(x, {.dropout_p = 2}), name, "dropout_p");
  EXPECT_TRUE(holds_list(attend(ones({2, 3, 0, 4})).abs().sum().view(1), {0}));
  EXPECT_TRUE(holds_list(attend(x, {.dropout_p = 1}).abs().sum().view(1), {0}));
}

}  // namespace
}  // namespace tarry::test
