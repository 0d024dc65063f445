#include <cmath>
#include <cstdio>
#include <numbers>
#include <thread>

#include <fcntl.h>
#include <gmock/gmock.h>
#include <unistd.h>

#include "tests/inspection.h"

namespace tarry::test {
namespace {

using testing::ElementsAre;

using GraphIdentity = FreshSession;

TEST_F(GraphIdentity, G1_GraphsThatDifferOnlyInWiringAreToldApart) {
  const Tensor a = full({1, 2}, 2.0);
  const Tensor b = full({1, 2}, 3.0);
  const Tensor c = full({1, 2}, 5.0);
  start_counting();
  for (const bool second : {false, true}) {
    const std::vector<Tensor> kept = {a.t().clone(), b.t().clone(), c.t().clone(),
                                      second ? a * c + b : a * b + c};
    EXPECT_THAT(floats(kept[3]), testing::Each(second ? 13 : 11));
    EXPECT_THAT(floats(kept[1]), ElementsAre(3, 3));
  }
  EXPECT_EQ(metrics::graph_count(), 2);
}

TEST_F(GraphIdentity, G2_NoValueOfAScalarIsSpecial) {
  const Tensor x = tensor({4.0});
  for (const double swept : {-1.0, 0.0, 0.5, 1.0, 2.0, 3.0}) {
    EXPECT_EQ((x * swept + 2.0).item<double>(), 4 * swept + 2);
  }
  EXPECT_EQ(metrics::graph_count(), 1);
}

TEST_F(GraphIdentity, G3_AScheduleAndClippingCompileNothingNew) {
  const nn::Linear layer(5, 3);
  optim::AdamW optimizer(layer.parameters());
  const Tensor x = randn({4, 5});
  const Tensor target = randint(3, {4});
  start_counting();
  std::vector<float> losses;
  for (int step = 0; step < 100; ++step) {
    if (step == 2) metrics::clear();
    optimizer.options().lr =
        0.05 * (step < 10 ? step / 10.0 : (1 + std::cos(std::numbers::pi * (step - 10) / 90)) / 2);
    const Tensor loss = cross_entropy(layer(x), target);
    loss.backward();
    nn::utils::clip_grad_norm_(layer.parameters(), 0.5);
    optimizer.step();
    optimizer.zero_grad();
    losses.push_back(loss.item<float>());
  }
  EXPECT_EQ(metrics::compile_count(), 0);
  EXPECT_EQ(losses[1], losses[0]);
  EXPECT_LT(losses.back(), losses[0] / 4);
}

TEST_F(GraphIdentity, G4_ABatchMayMoveThroughItsDataSet) {
  const Tensor data = arange(60).to(kFloat32).view({20, 3});
  const Tensor weight = ones({3, 2});
  start_counting();
  for (int start = 0; start <= 16; ++start) {
    const float total = matmul(data.slice(0, start, start + 4), weight).sum().item<float>();
    ASSERT_EQ(total, 2 * (12 * 3 * start + 66));
  }
  EXPECT_EQ(metrics::graph_count(), 1);
}

Tensor chain(Tensor x, int length) {
  for (int i = 0; i < length; ++i) x = x + 1;
  return x;
}

TEST_F(GraphIdentity, G6_ALongChainIsDroppedWithoutRecursion) {
  const Tensor leaf = tensor({0.0}).requires_grad_();
  const int64_t before = memory_allocated();
  chain(leaf, 300'000);
  synchronize();
  EXPECT_EQ(memory_allocated(), before);
}

TEST_F(GraphIdentity, G6_ALongChainIsEvaluatedInAFewGraphs) {
  const Tensor leaf = tensor({0.0}).requires_grad_();
  const Tensor end = chain(leaf, 300'000);
  end.backward();
  EXPECT_EQ(end.item<float>(), 300'000);
  EXPECT_EQ(leaf.grad().item<float>(), 1);
  EXPECT_LE(metrics::compile_count(), 4);
  EXPECT_LE(counts().kernel_compiles, 8);
}

TEST(GrowthLimit, CutsALoopThatNeverCutsAtARepeatingPlace) {
  constexpr int64_t kLimit = 500;
  constexpr uint64_t kOpsInATurn = 7;
  lazy::GrowthLimit limit(kLimit, INT64_MAX / 8);
  std::vector<uint64_t> places;
  for (int64_t op = 0, nodes = 0; op < 100 * kLimit; ++op, ++nodes) {
    if (!limit.cut_before(op % kOpsInATurn, nodes, 0)) continue;
    EXPECT_GE(nodes, kLimit);
    EXPECT_LE(nodes, kLimit + kOpsInATurn);
    places.push_back(op % kOpsInATurn);
    nodes = 0;
  }
  ASSERT_GT(places.size(), 90);
  EXPECT_THAT(places, testing::Each(places.front()));
}

TEST_F(GraphIdentity, AWarningThatCannotBeWrittenLosesNoStep) {
  const int terminal = dup(STDERR_FILENO);
  const int full = open("/dev/full", O_WRONLY);
  ASSERT_EQ(dup2(full, STDERR_FILENO), STDERR_FILENO);
  // The tenth new graph from one place earns the warning.
  for (int length = 2; length < 14; ++length)
    EXPECT_NO_THROW(EXPECT_THAT(floats(ones({length}) * 2), testing::Each(2)));
  dup2(terminal, STDERR_FILENO);
  close(terminal);
  close(full);
  EXPECT_NE(std::ferror(stderr), 0);
  std::clearerr(stderr);
}

TEST_F(GraphIdentity, IdenticalLayersCompileTheirKernelsOnce) {
  const auto kernels_of = [](int depth) {
    const nn::LayerNorm norm(24);
    const nn::Linear layer(24, 24);
    Tensor x = randn({6, 24});
    mark_step();
    for (int i = 0; i < depth; ++i) x = gelu(layer(norm(x)));
    return plan_of_recording().kernels_size();
  };
  EXPECT_EQ(kernels_of(30), kernels_of(3));
}

TEST_F(GraphIdentity, ANewGraphCompilesOnlyItsNewKernels) {
  const Tensor x = rand({7, 19});
  start_counting();
  const Tensor first = softmax(x, 1);
  start_counting();
  const Tensor second = softmax(softmax(x, 1).matmul(ones({19, 19})), 1);
  synchronize();
  EXPECT_EQ(metrics::compile_count(), 1);
  EXPECT_LE(counts().kernel_compiles, 1);
}

TEST_F(GraphIdentity, ThreadsMayRecordAndCutAtOnce) {
  const std::vector<Tensor> totals = {zeros({9}), zeros({9}), zeros({9})};
  {
    std::vector<std::jthread> threads;
    threads.reserve(totals.size());
    for (const Tensor& total : totals) {
      threads.emplace_back([&total] {
        for (int i = 0; i < 40; ++i) {
          total.add_(1);
          if (i % 4 == 0) mark_step();
        }
      });
    }
  }
  for (const Tensor& total : totals) EXPECT_THAT(floats(total), testing::Each(40));
}

}  // namespace
}  // namespace tarry::test
