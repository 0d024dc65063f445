#include <algorithm>
#include <random>

#include <gtest/gtest.h>

#include "lowering/transforms/remat/planner.h"

namespace tarry::lowering::remat {
namespace {

/// A graph whose one input is value 0, and whose step N makes value N + 1.
class Steps {
 public:
  int add(std::vector<int> operands, int64_t bytes, double cost, bool can_repeat = true) {
    const auto step = static_cast<int>(graph.steps.size());
    std::ranges::sort(operands);
    operands.erase(std::ranges::unique(operands).begin(), operands.end());
    for (const int operand : operands) graph.values[operand].readers.push_back(step);
    graph.values.push_back({.bytes = bytes, .producer = step, .is_temporary = true});
    graph.steps.push_back(
        {.operands = operands, .results = {step + 1}, .cost = cost, .can_repeat = can_repeat});
    return step + 1;
  }

  /// Adds a step for each of these, from the last, which reads it and the step before.
  void go_back_over(const std::vector<int>& saved) {
    int gradient = saved.back();
    for (const int value : std::vector(saved.rbegin(), saved.rend()))
      gradient = add({gradient, value}, 1, 1);
  }

  /// The peak of an order, where each copy of a value lives until its last read.
  int64_t peak_of(const std::vector<int>& order) const {
    std::vector<bool> is_alive(graph.values.size());
    int64_t bytes = 0;
    int64_t peak = 0;
    const auto revive = [&](int value) {
      if (!is_alive[value]) bytes += graph.values[value].bytes;
      is_alive[value] = true;
    };
    for (const int step : std::vector(order.rbegin(), order.rend())) {
      revive(step + 1);
      std::ranges::for_each(graph.steps[step].operands, revive);
      peak = std::max(peak, bytes);
      is_alive[step + 1] = false;
      bytes -= graph.values[step + 1].bytes;
    }
    return peak;
  }

  StepGraph graph{.values = {{}}};
};

Plan planned(const Steps& steps, int64_t bytes) {
  return plan_within(steps.graph, bytes).value_or(Plan());
}

TEST(Remat, RepeatsCheapStepsBeforeCostlyOnes) {
  Steps steps;
  std::vector<int> saved = {0};
  for (int layer = 0; layer < 40; ++layer) {
    saved.push_back(steps.add({saved.back()}, 100, /*cost=*/1000));
    saved.push_back(steps.add({saved.back()}, 100, /*cost=*/1));
  }
  steps.go_back_over(saved);
  EXPECT_EQ(planned(steps, 9000).order.size(), steps.graph.steps.size());
  EXPECT_GT(planned(steps, 5000).cost, 0);
  EXPECT_LE(planned(steps, 5000).cost, 40);
  EXPECT_GT(planned(steps, 3000).cost, 1000);
}

TEST(Remat, HoldsAChainInAboutTheRootOfItsLengthForOneMorePass) {
  constexpr int kLength = 900;
  Steps steps;
  std::vector<int> saved = {0};
  for (int i = 0; i < kLength; ++i) saved.push_back(steps.add({saved.back()}, 100, 1));
  steps.go_back_over(saved);
  const Plan plan = planned(steps, int64_t{3} * 30 * 100);
  EXPECT_GT(plan.cost, 0);
  EXPECT_LE(plan.cost, 1.05 * kLength);
  EXPECT_FALSE(plan_within(steps.graph, 150));
}

TEST(Remat, DoesNotReadAnInputAgainOnceItIsOverwritten) {
  Steps steps;
  const int early = steps.add({0}, 100, 1);
  const int small = steps.add({steps.add({0}, 100, 1)}, 1, 1);
  steps.add({early, small}, 1, 1);
  EXPECT_GT(planned(steps, 150).cost, 0);
  steps.graph.values[0].overwritten_at = 1;
  EXPECT_FALSE(plan_within(steps.graph, 150));
}

TEST(Remat, KeepsRandomGraphsWithinRandomLimits) {
  int repeated = 0;
  for (unsigned seed = 0; seed < 300; ++seed) {
    std::mt19937 random(seed);
    const auto below = [&](size_t bound) { return static_cast<int>(random() % bound); };
    Steps steps;
    std::vector<int> saved = {0};
    for (int i = 0; i < 60; ++i) {
      const int other = saved[saved.size() - 1 - below(std::min<size_t>(saved.size(), 6))];
      saved.push_back(
          steps.add({saved.back(), other}, 1 + below(100), 1 + below(20), below(12) > 0));
    }
    steps.go_back_over(saved);

    const int64_t limit = 500 + below(2500);
    const std::optional<Plan> plan = plan_within(steps.graph, limit);
    if (!plan) continue;
    repeated += plan->cost > 0 ? 1 : 0;
    ASSERT_LE(steps.peak_of(plan->order), limit) << seed;
    int next = 0;
    for (const int step : plan->order) {
      ASSERT_TRUE(step == next || (step < next && steps.graph.steps[step].can_repeat)) << seed;
      next += step == next ? 1 : 0;
    }
    ASSERT_EQ(next, std::ssize(steps.graph.steps)) << seed;
  }
  EXPECT_GT(repeated, 150);
}

}  // namespace
}  // namespace tarry::lowering::remat
