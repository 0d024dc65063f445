// Which calls reach cuDNN, what becomes of those that it declines, and how its plans are kept.

#include <functional>
#include <limits>
#include <set>

#include "engine/executables.h"
#include "graph/convolution.h"
#include "graph/flash_attention.h"
#include "runtime/cuda/context.h"
#include "runtime/cuda/cuda_device.h"
#include "runtime/cuda/cudnn/plan.h"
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

  const ScratchFolder scratch;
  const std::shared_ptr<cache::DiskCache> disk =
      std::make_shared<cache::DiskCache>(CacheSettings{.folder = scratch.path() / "cache"});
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

TEST_F(CudnnPlans, ADecodersDeclinedAttentionIsExpanded) {
  Tensor cache = new_heads();
  simulator::cudnn::decline({.attention_forward = true});
  const Tensor query = randn({2, 2, 2, 8}).to(kBFloat16);
  cache = cat({cache, query}, 2);
  const Tensor actual = scaled_dot_product_attention(query, cache, cache);
  EXPECT_EQ(finish().attention_forward, 0);
  const Tensor wide = cache.to(kFloat32);
  EXPECT_LT(relative_error(actual, scaled_dot_product_attention(query.to(kFloat32), wide, wide)),
            0.012);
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

TEST_F(CudnnPlans, AGraphWhosePlanCouldNotBeBuiltIsNotStored) {
  const Tensor x = new_heads();
  const Tensor result = conv(x, x).relu();
  const graph::Graph graph = recorded_graph();
  const auto plans_built_afresh = [&] {
    const auto device = runtime::cuda::make_device(0, /*replay=*/true);
    engine::Counts counts;
    engine::Executables(*device, counts, {.disk = disk}).load_or_compile(graph.hash(), graph, {});
    return take_counts().plans_built;
  };
  simulator::cudnn::decline({.builds = true});
  EXPECT_EQ(plans_built_afresh(), 0);
  simulator::cudnn::decline({});
  EXPECT_EQ(plans_built_afresh(), 1);
}

TEST(AttentionPieces, StayLargeWhereTheBatchHasNoGoodDivisor) {
  const auto pieces = [](int64_t samples, bool backward) {
    const graph::Type heads = {kBFloat16, {samples, 12, 1024, 64}};
    const graph::Type padding = {kBFloat16, {samples, 1, 1, 1024}};
    return FlashAttention{.backward = backward,
                          .biased = true,
                          .query = heads,
                          .key = heads,
                          .value = heads,
                          .bias = padding}
        .piece_count();
  };
  EXPECT_EQ(pieces(22, /*backward=*/true), 2);
  EXPECT_EQ(pieces(23, /*backward=*/true), 1);
  EXPECT_EQ(pieces(22, /*backward=*/false), 1);
}

TEST_F(CudnnPlans, ALoadedPlanGivesTheSameBits) {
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

TEST_F(CudnnPlans, LayersThatEachMakeOneMaskShareItsBias) {
  const Tensor x = new_heads().requires_grad_();
  const Tensor seen = rand({2, 1, x.size(2), x.size(2)}) < 0.7;
  synchronize();
  Tensor y = x;
  for (int layer = 0; layer < 3; ++layer) {
    const Tensor hidden = full({}, -std::numeric_limits<double>::infinity());
    y = scaled_dot_product_attention(y, y, y, {.mask = where(seen, full({}, 0.0), hidden)});
  }
  y.sum().backward();
  std::multiset<std::string> biases;
  const proto::Executable plan = plan_of_recording();
  for (const proto::Executable::Step& step : plan.steps()) {
    if (step.has_call())
      biases.insert(step.call().operands(FlashAttention::kBias).buffer().DebugString());
  }
  ASSERT_EQ(biases.size(), 6);
  EXPECT_EQ(biases.count(*biases.begin()), 6);
}

TEST_F(CudnnPlans, TheStandInCatchesABadAddressWorkspaceStreamOrStride) {
  namespace cuda = runtime::cuda;
  using simulator::Fault;
  const cuda::Context context(cuda::device_at(0));
  const cuda::Context::Current current(context);
  const cuda::cudnn::Gpu gpu{.capability = 90, .handle = cuda::cudnn::make_handle()};
  const auto owned = context.own(gpu.handle, cuda::cudnn::destroy_handle);
  const auto stream = context.make_stream();
  const auto faults = [] {
    std::vector<Fault> found;
    for (const simulator::Violation& each : simulator::take_violations())
      found.push_back(each.fault);
    return found;
  };

  const auto tensor = graph::Call::Buffer::dense({kFloat32, {1, 4, 4, 4}});
  const graph::Call call{.name = "convolution",
                         .attributes = graph::to_named(graph::Convolution{
                             .stride = {1, 1}, .padding = {0, 0}, .dilation = {1, 1}}),
                         .operands = {tensor, tensor},
                         .results = {graph::Call::Buffer::dense({kFloat32, {1, 1, 1, 1}})}};
  std::string reason;
  const auto plan = cuda::cudnn::Plan::find(call, gpu, reason);
  ASSERT_TRUE(plan && plan->build(reason)) << reason;
  CUdeviceptr block = 0;
  cuda::driver().cuMemAlloc(&block, 4096);
  auto* const start = std::bit_cast<std::byte*>(block);
  const auto faults_of = [&](int result, int workspace, CUstream on) {
    try {
      plan->launch(gpu.handle, std::array{start, start, start + result}, start + workspace, on);
      cuda::driver().cuStreamSynchronize(stream.get());
    } catch (const Error&) {
      return faults();
    }
    return std::vector<Fault>();
  };
  EXPECT_THAT(faults_of(256, 512, stream.get()), ElementsAre());
  EXPECT_THAT(faults_of(260, 512, stream.get()), ElementsAre(Fault::kMisaligned));
  EXPECT_THAT(faults_of(16, 512, stream.get()), ElementsAre(Fault::kMisuse));
  EXPECT_THAT(faults_of(256, 4080, stream.get()), ElementsAre(Fault::kOutOfBounds));
  EXPECT_THAT(faults_of(256, 512, nullptr), ElementsAre(Fault::kMisuse));
  cuda::driver().cuMemFree(block);

  const graph::Type heads = {kBFloat16, {1, 1, 4, 8}};
  graph::Call attention = FlashAttention{.query = heads, .key = heads, .value = heads}.call();
  attention.operands[0].layout.strides[2] = 12;
  EXPECT_EQ(cuda::cudnn::Plan::find(attention, gpu, reason), nullptr);
  EXPECT_THAT(faults(), testing::Contains(Fault::kMisaligned));
}

}  // namespace
}  // namespace tarry::test
