// Results that a rewrite or a composed op could make worse than libtorch's.

#include <array>
#include <cmath>

#include "tests/api/assertions.h"

namespace tarry::test {
namespace {

/// Adding one to this float32 changes nothing.
constexpr float kLarge = 1 << 24;

TEST(Accuracy, AScatteredSumIsFinishedBeforeItIsAdded) {
  for (const int64_t length : {2, 100}) {
    const Tensor total = full(length, kLarge);
    mark_step();
    total.add_(zeros(length).index_add_(0, tensor({1, 1}), ones(2)));
    std::vector<float> expected(length, kLarge);
    expected[1] += 2;
    EXPECT_EQ(total.to_vector<float>(), expected);
  }
}

TEST(Accuracy, ALeafsTermsAreSummedBeforeTheyJoinAnEarlierGradient) {
  const Tensor w = ones(1).requires_grad_();
  (w * kLarge).sum().backward();
  (w * 1 + w * 1).sum().backward();
  EXPECT_EQ(w.grad().item<float>(), kLarge + 2);
}

TEST(Accuracy, ALongSumOfEqualTermsStaysWithinAFewRoundings) {
  constexpr float kTerm = 0.1F;
  for (const auto& [shape, dim] : {std::pair<Dims, int64_t>({130, 30011}, 1), {{2000, 5}, 0}}) {
    const double exact = static_cast<double>(shape[dim]) * kTerm;
    for (const double sum : full(shape, kTerm).sum(dim).to_vector<double>())
      ASSERT_NEAR(sum, exact, 4e-7 * exact);
  }
}

TEST(Accuracy, NoPartialProductLeavesTheRange) {
  EXPECT_EQ(cat({zeros(1), full(20000, 2.0)}, 0).prod().item<float>(), 0);
  const Tensor pairs = tensor<double>({0x1p900, 0x1p-900}, {2}, kFloat64).expand({3, 50, 2});
  EXPECT_EQ(pairs.prod({1, 2}).to_vector<double>(), std::vector<double>(3, 1));
}

TEST(Accuracy, DeviationsAndRunningSumsKeepTheirRangeAndDigits) {
  EXPECT_EQ(tensor({0x1p70, -0x1p70}).std({}, /*unbiased=*/false).item<float>(), 0x1p70F);
  EXPECT_EQ(full(7, 0.1, kFloat64).var().item<double>(), 0);
  EXPECT_EQ(tensor({1e8, 1.0, -1e8}).cumsum(0)[2].item<float>(), 1);
}

TEST(Accuracy, FunctionsHoldUpToTheEndOfTheirRange) {
  const auto expect_like = [](const Tensor& x, const Tensor& actual, double (*function)(double)) {
    const std::vector<double> results = actual.to_vector<double>();
    for (size_t i = 0; const double each : x.to_vector<double>())
      EXPECT_NEAR(results[i++], function(each), 5e-7 * std::abs(function(each))) << each;
  };
  for (const Dtype dtype : {kFloat32, kFloat64}) {
    const bool is_double = dtype == kFloat64;
    const Tensor huge = tensor<double>({2, 3e19, is_double ? 1.7e308 : 3.3e38}, {3}, dtype);
    const Tensor steep = tensor<double>({1, -3, is_double ? 710.3 : 89.2}, {3}, dtype);
    expect_like(huge, huge.asinh(), std::asinh);
    expect_like(huge, huge.acosh(), std::acosh);
    expect_like(huge, huge.log1p(), std::log1p);
    expect_like(huge, huge.sin(), std::sin);
    expect_like(huge, fmod(huge, full(3, 0.375, dtype)),
                [](double x) { return std::fmod(x, 0.375); });
    expect_like(steep, steep.sinh(), std::sinh);
    expect_like(steep, steep.cosh(), std::cosh);
  }
}

TEST(Accuracy, ErrorFunctionsKeepTheirDigits) {
  for (const auto& [dtype, tolerance] : {std::pair(kFloat32, 5e-7), {kFloat64, 5e-16}}) {
    const Tensor x = (arange(20001) - 10000).to(dtype) * 9e-4;
    const std::vector<double> heads = x.erf().to_vector<double>();
    const std::vector<double> tails = x.erfc().to_vector<double>();
    for (size_t i = 0; const double each : x.to_vector<double>()) {
      ASSERT_NEAR(heads[i], std::erf(each), tolerance * std::abs(std::erf(each))) << each;
      ASSERT_NEAR(tails[i++], std::erfc(each), 2 * tolerance * std::erfc(each)) << each;
    }
    const Tensor ends = tensor<double>({-HUGE_VAL, 0, 1e30, HUGE_VAL}, {4}, dtype);
    EXPECT_EQ(ends.erf().to_vector<double>(), (std::vector<double>{-1, 0, 1, 1}));
    EXPECT_EQ(ends.erfc().to_vector<double>(), (std::vector<double>{2, 1, 0, 0}));
    const Tensor nan = full(1, NAN, dtype);
    EXPECT_TRUE(std::isnan(nan.erf().item<double>()) && std::isnan(nan.erfc().item<double>()));
  }
}

TEST(Accuracy, AFunctionsBitsDoNotDependOnTheNeighbours) {
  const Tensor x = rand({4096, 2}) * 100;
  const Tensor y = x.clone();
  y.select(1, 1).fill_(1e30);
  mark_step();
  for (const auto function : {&Tensor::sin, &Tensor::cos, &Tensor::tan}) {
    const std::array results = {(x.*function)(), (y.*function)()};
    mark_step();
    EXPECT_EQ(results[0].select(1, 0).to_vector<float>(),
              results[1].select(1, 0).to_vector<float>());
  }
}

TEST(Accuracy, ATinyProbabilityKeepsItsLoss) {
  EXPECT_FLOAT_EQ(binary_cross_entropy(tensor({1e-10}), zeros(1)).item<float>(), 1e-10F);
}

TEST(Accuracy, MaxPoolGivesNoGradientToItsPadding) {
  // Of these windows, the larger is reduced one axis at a time.
  for (const int64_t window : {3, 5}) {
    const Tensor x = full({1, 1, 2, 2}, -kInf).requires_grad_();
    max_pool(x, window, {.stride = 1, .padding = window / 2}).backward(ones({1, 1, 2, 2}));
    EXPECT_TRUE(holds_list(x.grad().flatten(), {4, 0, 0, 0}));
  }
}

}  // namespace
}  // namespace tarry::test
