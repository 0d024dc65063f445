#include <cmath>
#include <vector>

#include "tests/api/assertions.h"

namespace tarry::test {
namespace {

TEST(Promotion, TwoTensorsMeetInTheHigherCategory) {
  const std::vector ascending = {kBool, kInt64, kFloat32};
  for (size_t i = 0; i < ascending.size(); ++i) {
    for (size_t j = 0; j < ascending.size(); ++j) {
      for (const Dims& shape : {Dims{}, Dims{3}}) {
        SCOPED_TRACE(testing::Message() << ascending[i] << " with " << ascending[j] << shape);
        const Tensor a = ones({3}, ascending[i]);
        const Tensor b = ones(shape, ascending[j]);
        const Dtype higher = ascending[i > j ? i : j];
        for (const Tensor& result :
             {a + b, b * a, maximum(a, b), where(a == b, a, b), cat({a, b.flatten()})}) {
          EXPECT_EQ(result.dtype(), higher);
        }
        EXPECT_EQ((a / b).dtype(), kFloat32);
        EXPECT_EQ((a < b).dtype(), kBool);
      }
    }
  }
}

TEST(Promotion, AScalarRaisesOnlyTheCategory) {
  const Tensor flags = tensor({true, false});
  const Tensor integers = tensor({1, 2});
  EXPECT_TRUE(holds_list(flags + true, {1, 1}, kBool));
  EXPECT_TRUE(holds_list(flags + 2, {3, 2}, kInt64));
  EXPECT_TRUE(holds_list(flags * 0.5, {0.5, 0}));
  EXPECT_TRUE(holds_list(integers + true, {2, 3}, kInt64));
  EXPECT_TRUE(holds_list(integers * 2.0, {2, 4}));
  EXPECT_TRUE(holds_list(integers.pow(2.0), {1, 4}));
}

TEST(Promotion, AComparisonPromotesFirst) {
  EXPECT_TRUE(holds_list(tensor({1, 2}) < 1.5, {1, 0}, kBool));
  EXPECT_TRUE(holds_list(tensor({1, 2}) == tensor({1.5, 2.0}), {0, 1}, kBool));
  EXPECT_TRUE(holds_list(tensor({true, false}) == 2, {0, 0}, kBool));
}

TEST(Promotion, AScalarIsRoundedLikeTheTensor) {
  EXPECT_TRUE(holds_list(tensor({0.1, 0.2}) == 0.1, {1, 0}, kBool));
}

TEST(Promotion, AnAddendIsPromotedBeforeItIsScaled) {
  const Tensor bytes = tensor(std::vector{100, -100}, {2}, kInt8);
  EXPECT_TRUE(holds_list(zeros({2}).add_(bytes, 2), {200, -200}));
  EXPECT_TRUE(holds_list(zeros({2}, kInt64).add_(bytes, 300), {30'000, -30'000}, kInt64));
  EXPECT_EQ(zeros({1}, kFloat64).add_(ones({1}), 0.1).item<double>(), 0.1);
}

TEST(Promotion, BoolsAddAsOrAndMultiplyAsAnd) {
  const Tensor a = tensor({false, false, true, true});
  const Tensor b = tensor({false, true, false, true});
  EXPECT_TRUE(holds_list((a + b).to(kInt64), {0, 1, 1, 1}, kInt64));
  EXPECT_TRUE(holds_list(a * b, {0, 0, 0, 1}, kBool));
  EXPECT_TRUE(holds_list(a < b, {0, 1, 0, 0}, kBool));
  EXPECT_TRUE(holds_list(a >= b, {1, 0, 1, 1}, kBool));
}

TEST(Promotion, RealFunctionsOfIntegersAreFloats) {
  EXPECT_TRUE(holds_list(tensor({4, 2}).sqrt(), {2, std::sqrt(2.0)}));
  EXPECT_TRUE(holds_list(tensor({true, false}).exp(), {std::exp(1.0), 1}));
  EXPECT_TRUE(holds_list(tensor({true, false}).sigmoid(), {1 / (1 + std::exp(-1.0)), 0.5}));
  EXPECT_TRUE(holds_list(tensor({-4, 2}).relu(), {0, 2}, kInt64));
}

TEST(Conversion, FloatsTruncateTowardsZero) {
  const Tensor x = tensor({-2.9, -0.5, 0.5, 2.9, 0x1p40});
  EXPECT_TRUE(holds_list(x.to(kInt64), {-2, 0, 0, 2, 0x1p40}, kInt64));
  EXPECT_TRUE(holds_list(x.to(kInt64).to(kFloat32), {-2, 0, 0, 2, 0x1p40}));
}

TEST(Conversion, AnythingButZeroIsTrue) {
  EXPECT_TRUE(holds_list(tensor({0.0, -0.0, 0.25, -kInf, kNaN}).to(kBool), {0, 0, 1, 1, 1}, kBool));
  EXPECT_TRUE(holds_list(tensor({0, 2, 256, -1}).to(kBool).to(kFloat32), {0, 1, 1, 1}));
}

TEST(Conversion, ToTheSameDtypeIsTheSameTensor) {
  const Tensor x = tensor({1.0, 2.0});
  x.to(kFloat32).add_(1);
  x.to(kInt64).add_(10);
  EXPECT_TRUE(holds_list(x, {2, 3}));
}

TEST(Broadcasting, AlignsShapesFromTheRight) {
  const struct {
    Dims a, b, result;
  } cases[] = {
      {{}, {}, {}},
      {{}, {3, 17}, {3, 17}},
      {{3, 17}, {17}, {3, 17}},
      {{33, 3}, {33, 1}, {33, 3}},
      {{1}, {1, 1, 1}, {1, 1, 1}},
      {{3, 1, 17}, {5, 1}, {3, 5, 17}},
      {{2, 1, 3, 1}, {1, 5, 1, 7}, {2, 5, 3, 7}},
      {{0, 3}, {1, 3}, {0, 3}},
      {{3, 1}, {0}, {3, 0}},
  };
  for (const auto& row : cases) {
    const HostArray a = host::samples(row.a, 1);
    const HostArray b = host::samples(row.b, 2);
    EXPECT_TRUE(holds(a.upload() - b.upload(), {row.result, (a - b).values})) << row.a << row.b;
  }
}

}  // namespace
}  // namespace tarry::test
