// Every rank runs every test, in the same order.

#include <algorithm>

#include <gmock/gmock.h>

#include "tests/closeness.h"
#include "tests/distributed/net.h"
#include "tests/inspection.h"

namespace tarry::test {
namespace {

constexpr int64_t kMicroBatches = 4;
constexpr int64_t kSamples = 6;

class DataParallel : public FreshSession {
 protected:
  /// Each rank starts from other weights.
  Net seeded(int seed) const {
    manual_seed(seed);
    Net made;
    return made;
  }

  void backward(int64_t part) const {
    (net.loss(samples[part][group.rank()], labels[part][group.rank()]) / kMicroBatches).backward();
  }

  distributed::ProcessGroup group{{.timeout = std::chrono::minutes(1)}};
  Tensor samples = randn({kMicroBatches, group.size(), kSamples, Net::kWidth});
  Tensor labels = samples.slice(3, 0, 4).argmax(3);
  Net net = seeded(group.rank());
  distributed::DataParallel parallel{net, group, {.bucket_bytes = 1100}};
};

TEST_F(DataParallel, WithAShardedOptimizerGivesTheSameWeightsFromAShareOfTheState) {
  const Net twin = seeded(0);
  const distributed::DataParallel sharded(twin, group,
                                          {.bucket_bytes = 1100, .shards_optimizer = true});
  optim::AdamW whole(parallel.parameters(), {.lr = 0.01, .eps = 1e-4});
  optim::AdamW shares(sharded.parameters(), {.lr = 0.01, .eps = 1e-4});
  for (int step = 0; step < 4; ++step) {
    for (const Net* each : {&std::as_const(net), &twin})
      each->loss(samples[step][group.rank()], labels[step][group.rank()]).backward();
    parallel.average_gradients();
    sharded.average_gradients();
    for (optim::AdamW* optimizer : {&whole, &shares}) {
      optimizer->step();
      optimizer->zero_grad();
    }
    sharded.gather_parameters();
    mark_step();
  }
  for (size_t i = 0; i < net.parameters().size(); ++i) {
    const Tensor parameter = twin.parameters()[i];
    EXPECT_LT((parameter - net.parameters()[i]).abs().flatten().amax(0).item<float>(), 1e-5);
    EXPECT_EQ(sharded.parameters()[i].numel(),
              (parameter.numel() + group.size() - 1) / group.size());
  }
}

TEST_F(DataParallel, GivesTheWeightsOfOneProcessOnTheWholeBatch) {
  const Net alone = seeded(0);
  const optim::SGDOptions options{.lr = 0.1, .momentum = 0.9};
  optim::SGD ours(net.parameters(), options);
  optim::SGD theirs(alone.parameters(), options);
  for (int step = 0; step < 5; ++step) {
    for (int64_t part = 0; part < kMicroBatches; ++part) backward(part);
    parallel.average_gradients();
    const Tensor loss = alone.loss(samples.flatten(0, 2), labels.flatten());
    loss.backward();
    if (group.rank() == 0) loss.item<float>();
    for (optim::SGD* optimizer : {&ours, &theirs}) {
      optimizer->step();
      optimizer->zero_grad();
    }
    if (group.rank() % 2 == 0) mark_step();
  }
  for (size_t i = 0; i < net.parameters().size(); ++i) {
    const Tensor weight = net.parameters()[i];
    EXPECT_TRUE(all_close(weight.to_vector<double>(), alone.parameters()[i].to_vector<double>()));
    const Tensor everyones = group.all_gather(weight);
    EXPECT_EQ(floats(everyones[0]), floats(weight));
  }
}

TEST_F(DataParallel, D2_BuffersAreKeptAndOnlyTheLastMicroBatchSends) {
  optim::AdamW optimizer(net.parameters(), {});
  const auto addresses = [](const auto& tensors, auto part) {
    std::vector<const std::byte*> found;
    found.reserve(tensors.size());
    for (const auto& each : tensors) found.push_back(address_of(part(each)));
    return found;
  };
  const auto weights = [&] { return addresses(net.parameters(), std::identity()); };
  const auto gradients = [&] {
    return addresses(net.parameters(), [](const Tensor& x) { return x.grad(); });
  };
  const auto moments = [&] {
    TensorMap state = optimizer.state_dict();
    std::erase_if(
        state, [](const auto& entry) { return entry.first.find("exp_avg") == std::string::npos; });
    return addresses(state, [](const auto& entry) { return entry.second; });
  };
  const auto step = [&] {
    std::vector<const std::byte*> first;
    for (int64_t part = 0; part < kMicroBatches; ++part) {
      const int64_t sent = counts().collectives;
      backward(part);
      if (part + 1 == kMicroBatches) parallel.average_gradients();
      mark_step();
      EXPECT_EQ(counts().collectives > sent, part + 1 == kMicroBatches && group.size() > 1);
      if (part == 0) first = gradients();
      EXPECT_EQ(gradients(), first);
    }
    optimizer.step();
    optimizer.zero_grad();
    mark_step();
  };
  mark_step();
  step();
  step();
  const auto before = std::pair(weights(), moments());
  start_counting();
  const int64_t held = memory_allocated();
  for (int i = 0; i < 3; ++i) step();
  EXPECT_EQ(metrics::compile_count(), 0);
  EXPECT_EQ(counts().copies, 0);
  EXPECT_EQ(memory_allocated(), held);
  EXPECT_EQ(std::pair(weights(), moments()), before);
}

TEST_F(DataParallel, GradientsTravelWhileBackwardGoesOn) {
  if (group.size() == 1) GTEST_SKIP() << "one rank sends nothing";
  mark_step();
  backward(0);
  parallel.average_gradients();
  const proto::Executable plan = plan_of_recording();
  std::string kinds;
  for (const auto& step : plan.steps())
    kinds += step.has_collective() ? "S" : step.has_await() ? "W" : step.has_call() ? "P" : "";
  // A matmul follows each of the first two starts, and nothing waits before the last matmul.
  EXPECT_THAT(kinds, testing::MatchesRegex("P+(S+P+){2,}S+W+"));
}

TEST_F(DataParallel, AGradientThatOneRankLacksCountsAsZeros) {
  if (group.rank() == 0) (net.last.bias * 8).sum().backward();
  parallel.average_gradients();
  EXPECT_THAT(floats(net.last.bias.grad()), testing::Each(8.0F / group.size()));
  EXPECT_THAT(floats(net.first.weight.grad()), testing::Each(0));
}

}  // namespace
}  // namespace tarry::test
