// Which matmuls reach cuBLASLt, in which dtype, and what becomes of those that it refuses.

#include <gmock/gmock.h>

#include "tests/cuda/simulated.h"

namespace tarry::test {
namespace {

using simulator::MatmulCounts;
using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;

class Cublas : public Simulated {
 protected:
  ~Cublas() override {
    simulator::refuse_matmuls({});
    simulator::refuse_epilogues(false);
  }

  /// The library is asked once for each shape, so each call of this has a new one.
  static int64_t new_rows() {
    static int64_t rows = 300;
    return ++rows;
  }

  template <typename Action>
  static simulator::Counters run(const Action& action) {
    return counted([&] {
      action();
      synchronize();
    });
  }

  /// Checks the numbers of a `linear` with a bias.
  static simulator::Counters linear_in(Dtype dtype, int64_t rows, int64_t depth = 8) {
    const Tensor x = ones({rows, depth}, dtype);
    const Tensor weight = ones({5, depth}, dtype);
    const Tensor bias = arange(5).to(dtype);
    Tensor y;
    const simulator::Counters calls = run([&] { y = linear(x, weight, bias); });
    for (const int64_t row : {int64_t{0}, rows / 2, rows - 1})
      EXPECT_THAT(floats(y[row]), ElementsAre(depth, depth + 1, depth + 2, depth + 3, depth + 4));
    return calls;
  }
};

TEST_F(Cublas, AMatmulTakesItsOperandsAsTheyAreAndAddsItsBias) {
  for (const auto& [dtype, expected] : {std::pair(kFloat32, MatmulCounts{.float32 = 1}),
                                        std::pair(kBFloat16, MatmulCounts{.bfloat16 = 1}),
                                        std::pair(kFloat16, MatmulCounts{.float16 = 1})}) {
    const simulator::Counters calls = linear_in(dtype, new_rows());
    EXPECT_EQ(calls.matmul_runs, expected) << dtype;
    EXPECT_EQ(calls.calls_to("cuLaunchKernel") + calls.calls_to("cuMemcpyDtoDAsync"), 0) << dtype;
  }
}

TEST_F(Cublas, SixteenBitsAreSummedInFloat32AndRoundedOnceAfterTheBias) {
  // 257 and 258 lie between two bfloat16s. Rounding before the bias would give 256, twice.
  const Tensor x = ones({2, 257}, kBFloat16);
  EXPECT_THAT(floats(linear(x, x, ones({2}, kBFloat16))), Each(258));
}

TEST_F(Cublas, NoBiasIsAskedForWhereAnExtentIsOne) {
  for (const Dtype dtype : {kFloat32, kBFloat16}) {
    EXPECT_EQ(linear_in(dtype, 1).matmul_refusals, 0);
    EXPECT_EQ(linear_in(dtype, new_rows(), /*depth=*/1).matmul_refusals, 0);
  }
}

TEST_F(Cublas, ARefusedBiasCostsOnlyThatCallItsEpilogue) {
  for (const bool at_launch : {false, true}) {
    simulator::refuse_epilogues(!at_launch);
    simulator::refuse_matmuls({.epilogues = at_launch});
    for (const Dtype dtype : {kFloat32, kBFloat16}) {
      const simulator::Counters calls = linear_in(dtype, new_rows());
      EXPECT_GT(calls.matmul_refusals, 0);
      EXPECT_EQ(calls.calls_to("cuLaunchKernel"), 0) << "the graph is compiled as ever";
    }
  }
}

TEST_F(Cublas, ARefusedAlgorithmGivesWayToTheNextForGood) {
  simulator::refuse_matmuls({.first_algorithms = 2});
  const int64_t rows = new_rows();
  EXPECT_EQ(linear_in(kFloat32, rows).matmul_refusals, 2);
  EXPECT_EQ(linear_in(kFloat32, rows).matmul_refusals, 0);
}

TEST_F(Cublas, ARefusalOfEveryAlgorithmLosesNoDonatedWeight) {
  const Tensor weight = ones({new_rows(), 4});
  synchronize();
  simulator::refuse_matmuls({.first_algorithms = simulator::MatmulRefusals::kAll});
  // The update comes first, so the matmul could only be refused once it had run.
  weight.mul_(3);
  EXPECT_THAT([&] { floats(weight.matmul(weight.t())); },
              testing::ThrowsMessage<Error>(HasSubstr("no algorithm")));
  EXPECT_THAT(floats(weight), Each(1));
}

TEST_F(Cublas, UnderAutocastAWeightsGradientAccumulatesInItsFloat32Buffer) {
  const Tensor weight = ones({6, 8}).requires_grad_();
  const Tensor x = ones({257, 8});
  const auto backward = [&] {
    const AutocastGuard autocast;
    linear(x, weight).sum().backward();
  };
  backward();
  synchronize();
  const std::byte* buffer = address_of(weight.grad());
  backward();
  const proto::Executable plan = plan_of_recording();
  const auto& call = plan.steps().rbegin()->call();
  ASSERT_EQ(call.results_size(), 1);
  EXPECT_EQ(call.operands(0).dtype(), "bfloat16");
  EXPECT_EQ(call.results(0).dtype(), "float32");
  EXPECT_TRUE(call.results(0).tied() && call.results(0).buffer().has_input());
  EXPECT_THAT(floats(weight.grad()), Each(256 + 257));
  EXPECT_EQ(address_of(weight.grad()), buffer);
}

TEST_F(Cublas, AttentionAndConvolutionMultiplyInSixteenBitsBothWays) {
  const Tensor image = randn({2, 3, 6, 6}).requires_grad_();
  const Tensor filters = randn({4, 3, 3, 3}).requires_grad_();
  const MatmulCounts runs =
      run([&] {
        const AutocastGuard autocast;
        const Tensor x = conv(image, filters, ones({4}));
        scaled_dot_product_attention(x, x, x, {.is_causal = true}).square().sum().backward();
      }).matmul_runs;
  EXPECT_GE(runs.bfloat16, 3 + 7);
  EXPECT_EQ(runs.float32, 0);
}

TEST_F(Cublas, EachKernelIsNamedForWhatItComputes) {
  const Tensor x = tensor({1.0, 2.0});
  const Tensor y = (x * x).tanh();
  EXPECT_THAT(plan_of_recording().kernels(0).name(), testing::MatchesRegex("mul_tanh_[0-9a-f]{8}"));
  EXPECT_NO_THROW(floats(y));
}

}  // namespace
}  // namespace tarry::test
