#include <cmath>
#include <cstdio>

#include <gmock/gmock.h>
#include <unistd.h>

#include "tests/closeness.h"
#include "tests/inspection.h"
#include "tests/scenarios/library_workspace.h"

namespace tarry::test {
namespace {

using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

using Donation = FreshSession;

struct TwoLayers : nn::Module {
  explicit TwoLayers(int64_t width)
      : first(register_module("first", nn::Linear(width, width))),
        second(register_module("second", nn::Linear(width, width))) {}

  Tensor loss(const Tensor& x) const { return second(first(x).tanh()).pow(2).mean(); }

  nn::Linear first;
  nn::Linear second;
};

std::vector<std::vector<float>> weights_of(const nn::Module& model) {
  std::vector<std::vector<float>> weights;
  for (const Tensor& parameter : model.parameters()) weights.push_back(floats(parameter));
  return weights;
}

TEST_F(Donation, D1_AGradientAccumulatesInItsOwnBuffer) {
  const nn::Linear layer(784, 10, {.bias = false});
  const Tensor x = rand({1, 784});
  const Tensor label = tensor({5});
  start_counting();

  std::vector<const std::byte*> addresses;
  for (int i = 0; i < 4; ++i) {
    nll_loss(log_softmax(layer(x), 1), label).backward();
    mark_step();
    addresses.push_back(address_of(layer.weight.grad()));
  }
  const std::vector<double> gradient = layer.weight.grad().to_vector<double>();
  EXPECT_EQ(metrics::graph_count(), 2);
  EXPECT_EQ(metrics::alias_count(), 1);
  EXPECT_EQ(counts().copies, 0);
  EXPECT_THAT(addresses, Each(addresses[0]));

  const std::vector<double> pixels = x.to_vector<double>();
  const std::vector<double> weights = layer.weight.to_vector<double>();
  std::vector<double> odds(10);
  for (size_t i = 0; i < weights.size(); ++i) odds[i / 784] += weights[i] * pixels[i % 784];
  double total = 0;
  for (double& each : odds) total += each = std::exp(each);
  std::vector<double> expected(weights.size());
  for (size_t i = 0; i < expected.size(); ++i) {
    expected[i] = 4 * (odds[i / 784] / total - (i / 784 == 5 ? 1 : 0)) * pixels[i % 784];
  }
  EXPECT_TRUE(all_close(gradient, expected));
}

TEST_F(Donation, AMatmulAccumulatesWithNoTemporary) {
  const Tensor total = zeros({256, 256});
  const Tensor a = ones({2, 256});
  start_counting();
  const int64_t before = memory_allocated();
  total.add_(matmul(a.t(), a));
  const int64_t workspace = library_workspace();
  EXPECT_THAT(floats(total), Each(2));
  EXPECT_LT(max_memory_allocated() - before - workspace, total.numel());
}

TEST_F(Donation, SoDoesTheLastOneBeforeTheGradientIsDropped) {
  const Tensor weight = zeros({256, 256});
  Tensor gradient = ones({256, 256});
  const Tensor a = ones({2, 256});
  start_counting();
  const int64_t before = memory_allocated();
  weight.sub_(gradient.add_(matmul(a.t(), a)));
  gradient = {};
  const int64_t workspace = library_workspace();
  EXPECT_THAT(floats(weight), Each(-3));
  EXPECT_LT(max_memory_allocated() - before - workspace, weight.numel());
}

TEST_F(Donation, WeightsKeepTheirBuffersAndMemoryStaysFlat) {
  const TwoLayers model(17);
  optim::AdamW optimizer(model.parameters());
  const Tensor x = randn({5, 17});
  const auto step = [&] {
    for (int micro_batch = 0; micro_batch < 3; ++micro_batch) {
      model.loss(x).backward();
      mark_step();
    }
    optimizer.step();
    optimizer.zero_grad();
    synchronize();
  };
  start_counting();
  const std::byte* address = address_of(model.first.weight);
  step();
  step();
  const runtime::MemoryStats before = allocator().stats();
  for (int i = 0; i < 5; ++i) step();
  EXPECT_EQ(address_of(model.first.weight), address);
  EXPECT_EQ(memory_allocated(), before.allocated);
  EXPECT_EQ(allocator().stats().system_allocations, before.system_allocations);
  EXPECT_EQ(counts().copies, 0);
}

TEST_F(Donation, ChangesNoNumberInTraining) {
  const auto train = [](bool donate) {
    set_donation(donate);
    manual_seed(1);
    const TwoLayers model(33);
    optim::AdamW optimizer(model.parameters());
    start_counting();
    for (int i = 0; i < 6; ++i) {
      model.loss(randn({7, 33})).backward();
      if (i % 2 == 1) {
        optimizer.step();
        optimizer.zero_grad();
      }
      mark_step();
    }
    EXPECT_EQ(metrics::alias_count() > 0, donate);
    return weights_of(model);
  };
  EXPECT_EQ(train(true), train(false));
}

TEST_F(Donation, D3_ASumKeepsTheOldValuesOfBothOperands) {
  const Tensor a = tensor({1.0, 2.0});
  const Tensor b = tensor({10.0, 20.0});
  const Tensor sum = a + b;
  a.add_(1);
  b.mul_(2);
  mark_step();
  EXPECT_EQ(metrics::alias_count(), 2);
  EXPECT_THAT(floats(sum), ElementsAre(11, 22));
  EXPECT_THAT(floats(a), ElementsAre(2, 3));
  EXPECT_THAT(floats(b), ElementsAre(20, 40));
}

TEST_F(Donation, D4_ACloneKeepsTheOldValue) {
  const Tensor original = tensor({1.0, 2.0});
  const Tensor clone = original.clone();
  original.add_(1);
  mark_step();
  EXPECT_THAT(floats(clone), ElementsAre(1, 2));
  EXPECT_THAT(floats(original), ElementsAre(2, 3));
}

TEST_F(Donation, D5_WritingAFewRowsTouchesOnlyThoseRows) {
  constexpr int64_t kRows = 2048;
  constexpr int64_t kColumns = 64;
  const Tensor large = zeros({kRows, kColumns});
  const auto write_rows = [&] {
    for (int64_t i = 0; i < 10; ++i) large.slice(0, 100 * i, 100 * i + 2).add_(i + 1);
  };
  start_counting();
  const std::byte* address = address_of(large);
  const int64_t before = memory_allocated();

  write_rows();
  const proto::Executable plan = plan_of_recording();
  int64_t work = 0;
  for (const proto::Executable::Step& step : plan.steps()) work += step.launch().cost();
  EXPECT_GT(work, 0);
  EXPECT_LT(work, large.numel() / 10);

  mark_step();
  EXPECT_EQ(metrics::alias_count(), 1);
  EXPECT_EQ(counts().copies, 0);
  EXPECT_EQ(address_of(large), address);
  EXPECT_LT(max_memory_allocated() - before, large.numel() / 10);
  const std::vector<float> column = floats(large.select(1, 7));
  for (int64_t row = 0; row < kRows; ++row) {
    ASSERT_EQ(column[row], row < 1000 && row % 100 < 2 ? row / 100 + 1 : 0) << "row " << row;
  }
}

TEST_F(Donation, D6_ALiveTensorIsNotDonatedByALookalikeGraph) {
  const Tensor a = tensor({1.0, 2.0});
  const Tensor b = tensor({10.0, 20.0});
  b.add_(a);
  mark_step();
  const Tensor c = b + a;
  mark_step();
  EXPECT_EQ(metrics::graph_count(), 2);
  EXPECT_EQ(metrics::alias_count(), 1);
  EXPECT_THAT(floats(b), ElementsAre(11, 22));
  EXPECT_THAT(floats(c), ElementsAre(12, 24));
}

TEST_F(Donation, D7_SavingATensorLeavesWhatIsPendingOnItsOldValue) {
  const Tensor a = tensor({1.0, 2.0});
  const Tensor b = tensor({10.0, 20.0});
  const Tensor c = a + b;
  b.add_(1);
  const std::string path = testing::TempDir() + "tarry-d7-" + std::to_string(getpid());
  save({{"b", b}}, path);
  mark_step();
  EXPECT_THAT(floats(c), ElementsAre(11, 22));
  EXPECT_THAT(floats(load(path).at("b")), ElementsAre(11, 21));
  std::remove(path.c_str());
}

TEST_F(Donation, D8_AScalarTensorIsNotSharedBetweenRounds) {
  for (int round = 0; round < 2; ++round) {
    const Tensor x = full({}, 42.0);
    mark_step();
    x.add_(1);
    mark_step();
    EXPECT_EQ(x.item<float>(), 43);
  }
}

TEST_F(Donation, D9_AnUpdateMayReadItsOwnTarget) {
  // Large enough that an overwritten element would be read by another vector, or another thread.
  constexpr int64_t kSide = 131;
  const auto updated = [](const std::function<void(const Tensor&)>& update) {
    const Tensor x = arange(kSide * kSide).view({kSide, kSide}).clone();
    mark_step();
    update(x);
    return x.to_vector<int64_t>();
  };
  const auto doubled = updated([](const Tensor& x) { x += x; });
  const auto mirrored = updated([](const Tensor& x) { x += x.flip({0, 1}); });
  const auto symmetric = updated([](const Tensor& x) { x += x.t().clone(); });
  EXPECT_THAT(mirrored, Each(kSide * kSide - 1));
  for (int64_t i = 0; i < kSide * kSide; ++i) {
    ASSERT_EQ(doubled[i], 2 * i);
    ASSERT_EQ(symmetric[i], i + i % kSide * kSide + i / kSide);
  }
}

TEST_F(Donation, D9_TwoTensorsSwapThroughATemporary) {
  const Tensor a = tensor({1.0, 2.0});
  const Tensor b = tensor({10.0, 20.0});
  {
    const Tensor temporary = a.clone();
    a.copy_(b);
    b.copy_(temporary);
  }
  EXPECT_THAT(floats(a), ElementsAre(10, 20));
  EXPECT_THAT(floats(b), ElementsAre(1, 2));
}

TEST_F(Donation, D10_RebindingDonatesTheOldValue) {
  Tensor w = tensor({1.0, 2.0});
  const Tensor g = tensor({4.0, 8.0});
  const std::byte* address = address_of(w);
  w = w - 0.25 * g;
  mark_step();
  EXPECT_EQ(metrics::alias_count(), 1);
  EXPECT_EQ(address_of(w), address);
  EXPECT_THAT(floats(w), ElementsAre(0, 0));
}

TEST_F(Donation, D11_EightBackwardPassesInOneCutNeedTheMemoryOfOne) {
  const auto peak_of = [](int passes) {
    const TwoLayers model(32);
    const Tensor batches = randn({8, 256, 32});
    start_counting();
    const int64_t before = memory_allocated();
    for (int i = 0; i < passes; ++i) model.loss(batches[i]).backward();
    const int64_t workspace = library_workspace();
    synchronize();
    return static_cast<double>(max_memory_allocated() - before - workspace);
  };
  EXPECT_LT(peak_of(8), 1.2 * peak_of(1));
}

TEST_F(Donation, D12_AStepTooLargeForMemoryLosesNothing) {
  const auto train = [](bool overreach) {
    manual_seed(1);
    const TwoLayers model(16);
    optim::AdamW optimizer(model.parameters());
    const Tensor x = randn({1, 16});
    const auto step = [&](int64_t batch) {
      optimizer.zero_grad();
      model.loss(x.expand({batch, 16})).backward();
      optimizer.step();
      mark_step();
    };
    mark_step();
    // Once before the optimizer has any state, and once after.
    for (int i = 0; i < 2; ++i) {
      if (overreach) {
        const auto before = weights_of(model);
        EXPECT_THAT([&] { step(int64_t{1} << 36); },
                    ThrowsMessage<Error>(HasSubstr("out of memory")));
        EXPECT_EQ(weights_of(model), before);
      }
      step(4);
    }
    return weights_of(model);
  };
  EXPECT_EQ(train(true), train(false));
}

}  // namespace
}  // namespace tarry::test
