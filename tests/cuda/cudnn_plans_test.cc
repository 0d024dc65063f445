// Which calls reach cuDNN, what becomes of those that it declines, and how its plans are kept.

#include <limits>

#include "graph/flash_attention.h"
#include "runtime/cuda/cuda_device.h"
#include "tests/cuda/library_calls.h"
#include "tests/cuda/simulated.h"
#include "tests/scratch_folder.h"
#include "tests/simulator/cudnn/control.h"

namespace tarry::test {
namespace {

using graph::FlashAttention;
using simulator::cudnn::Counts;
using simulator::cudnn::take_counts;
using testing::Each;
using testing::ElementsAre;

class CudnnPlans : public Simulated {
 protected:
  ~CudnnPlans() override { simulator::cudnn::decline({}); }

  /// The library is asked once for each shape, so each call of this has a new one.
  static Tensor new_heads() {
    static int64_t length = 10;
    const Tensor x = randn({2, 2, ++length, 8}).to(kBFloat16);
    synchronize();
    take_counts();
    return x;
  }

  static Counts finish() {
    synchronize();
    return take_counts();
  }

  static Tensor gradient(const Tensor& heads, const AttentionOptions& options = {}) {
    const Tensor x = heads.detach().requires_grad_();
    return autograd::grad({scaled_dot_product_attention(x, x, x, options)}, {x},
                          {.grad_outputs = {heads}})[0];
  }

  /// The calls that attention under this mask makes, whose numbers it also checks.
  static FlashAttention form_under(const Tensor& x, const Tensor& mask) {
    const Tensor actual = gradient(x, {.mask = mask});
    const std::vector<graph::Call> calls = calls_of(plan_of_recording(), FlashAttention::kName);
    EXPECT_EQ(calls.size(), 2);
    EXPECT_LT(relative_error(actual, gradient(x.to(kFloat32), {.mask = mask})), 0.012);
    return FlashAttention::of(calls.at(0));
  }
};

TEST_F(CudnnPlans, ADeclinedConvolutionIsExpandedBesideAttentionThatIsNot) {
  const Tensor x = new_heads();
  simulator::cudnn::decline({.convolutions = true});
  const Tensor sums = conv(ones({1, 2, 4, 7}, kBFloat16), ones({3, 2, 2, 2}, kBFloat16));
  const Tensor mixed = gradient(x);
  const Counts counts = finish();
  EXPECT_EQ(counts.convolutions, 0);
  EXPECT_EQ(counts.attention_backward, 1);
  EXPECT_THAT(floats(sums), Each(8));
}

TEST_F(CudnnPlans, ADeclinedBackwardPassIsExpandedAlone) {
  const Tensor x = new_heads();
  simulator::cudnn::decline({.attention_backward = true});
  const Tensor output = scaled_dot_product_attention(x, x, x);
  const Tensor actual = gradient(x);
  const Counts counts = finish();
  EXPECT_EQ(counts.attention_forward, 1);
  EXPECT_EQ(counts.attention_backward, 0);
  EXPECT_LT(relative_error(actual, gradient(x.to(kFloat32))), 0.012);
}

TEST_F(CudnnPlans, WithDropoutForwardIsExpandedWhereBackwardWouldBe) {
  const Tensor x = new_heads();
  simulator::cudnn::decline({.attention_backward = true});
  const auto dropped = [](const Tensor& heads) {
    manual_seed(1);
    return scaled_dot_product_attention(heads, heads, heads, {.dropout_p = 0.5});
  };
  const Tensor actual = dropped(x);
  EXPECT_EQ(finish().attention_forward, 0);
  EXPECT_LT(relative_error(actual, dropped(x.to(kFloat32))), 0.012);
}

TEST_F(CudnnPlans, AFailedCallIsReportedAndCanBeMadeAgain) {
  const Tensor x = new_heads();
  const Tensor expected = gradient(x);
  synchronize();
  simulator::fail_call("cudnnSetStream", /*status=*/5000);
  EXPECT_THAT([&] { floats(gradient(x)); },
              testing::ThrowsMessage<Error>(testing::HasSubstr("cudnnSetStream failed")));
  EXPECT_EQ(floats(gradient(x)), floats(expected));
}

TEST_F(CudnnPlans, AnotherProcessLoadsThePlansFromTheDisk) {
  const Tensor x = new_heads();
  const Tensor result = conv(gradient(x), x);
  const proto::Executable plan = plan_of_recording();
  const ScratchFolder scratch;
  const auto disk =
      std::make_shared<cache::DiskCache>(CacheSettings{.folder = scratch.path() / "cache"});
  const auto load_afresh = [&] {
    const auto device = runtime::cuda::make_device(0, /*replay=*/true);
    device->keep_plans_in(disk);
    device->load(plan);
    const Counts counts = take_counts();
    return std::vector{counts.plans_built, counts.plans_loaded};
  };
  EXPECT_THAT(load_afresh(), ElementsAre(3, 0));
  EXPECT_THAT(load_afresh(), ElementsAre(0, 3));
}

TEST_F(CudnnPlans, ALoadedPlanGivesTheSameBits) {
  const ScratchFolder scratch;
  const auto disk =
      std::make_shared<cache::DiskCache>(CacheSettings{.folder = scratch.path() / "cache"});
  const auto on = [&](const char* name) {
    const DeviceGuard guard(name);
    session().device().keep_plans_in(disk);
    manual_seed(2);
    const std::vector<float> values =
        floats(gradient(randn({1, 3, 9, 8}).to(kFloat16), {.dropout_p = 0.1, .is_causal = true}));
    session().device().keep_plans_in(nullptr);
    return values;
  };
  const std::vector<float> built = on("cuda:0");
  take_counts();
  EXPECT_EQ(on("cuda:1"), built);
  EXPECT_EQ(take_counts().plans_loaded, 2);
}

TEST_F(CudnnPlans, TheLibrarysVersionIsPartOfAGraphsKey) {
  EXPECT_EQ(engine::backend_for(engine::target_named("sm_90"))->recipe({}).features(),
            "+cudnn,+cudnn91900");
}

TEST_F(CudnnPlans, AMaskOfPositionsIsFoundToBeCausal) {
  const Tensor x = new_heads();
  const int64_t length = x.size(2);
  const auto positions = [&](int64_t from) { return arange(length) + from; };
  constexpr double kHidden = -std::numeric_limits<double>::infinity();
  const std::vector<std::function<Tensor()>> masks = {
      [&] { return positions(3) <= positions(3).unsqueeze(1); },
      [&] { return ones({length, length}, kBool).tril(); },
      [&] { return full({length, length}, kHidden).triu(1); },
      [&] {
        return zeros({length, length})
            .masked_fill(positions(0) > positions(0).unsqueeze(1), kHidden);
      }};
  for (const auto& mask : masks) {
    const FlashAttention form = form_under(x, mask());
    EXPECT_TRUE(form.causal && !form.biased) << &mask - masks.data();
  }

  const FlashAttention ahead = form_under(x, positions(0) <= positions(1).unsqueeze(1));
  EXPECT_TRUE(!ahead.causal && ahead.biased);
  const FlashAttention strict = form_under(x, positions(0) < positions(0).unsqueeze(1));
  EXPECT_TRUE(strict.causal && strict.biased);
}

TEST_F(CudnnPlans, PaddingStaysARowForEachSample) {
  const Tensor x = new_heads();
  const int64_t length = x.size(2);
  const Tensor is_real = rand({2, 1, 1, length}) < 0.7;
  synchronize();
  for (const bool causal : {false, true}) {
    const Tensor queries = arange(length).unsqueeze(1);
    const Tensor seen = (causal ? arange(length) <= queries : queries >= 0) & is_real;
    const Tensor hidden = full({}, -std::numeric_limits<double>::infinity());
    const FlashAttention form =
        form_under(x, where(seen.expand({2, 1, length, length}), zeros({}), hidden).to(kBFloat16));
    EXPECT_EQ(form.causal, causal);
    EXPECT_EQ(form.bias, (graph::Type{.dtype = kBFloat16, .sizes = {2, 1, 1, length}}));
  }
}

}  // namespace
}  // namespace tarry::test
