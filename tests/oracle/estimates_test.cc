#include "tests/oracle/estimates.h"

#include <bit>
#include <cmath>

#include <gtest/gtest.h>

#include "tarry/tarry.h"
#include "tests/kernels/captured_step.h"

namespace tarry::test {
namespace {

oracle::Estimate estimate_of(const std::function<Tensor()>& record) {
  const CapturedStep step = CapturedStep::of([&] { return std::vector{record()}; });
  return oracle::estimate(step.graph, step.inputs, step.scalars).at(0);
}

bool admits(const oracle::Estimate& estimate, size_t element, double value) {
  return estimate.admits(element, std::bit_cast<graph::Word>(value));
}

TEST(Estimates, LeaveNoRoomWhereEveryDeviceRoundsAlike) {
  const auto third = estimate_of([] { return tensor({1.0}) / 3; });
  EXPECT_TRUE(admits(third, 0, 1.0F / 3));
  EXPECT_FALSE(admits(third, 0, std::nextafter(1.0F / 3, 1.0F)));
  EXPECT_FALSE(admits(third, 0, NAN));

  const auto dot = estimate_of([] { return matmul(tensor({0.25, -2.0}), tensor({3.0, 1.5})); });
  EXPECT_TRUE(admits(dot, 0, -2.25));
  EXPECT_EQ(dot.error[0], 0);
}

TEST(Estimates, AllowAFunctionItsLastPlaces) {
  const auto e = estimate_of([] { return tensor({1.0}).exp(); });
  EXPECT_TRUE(admits(e, 0, std::exp(1.0) * (1 + 3e-7)));
  EXPECT_FALSE(admits(e, 0, std::exp(1.0) * (1 + 3e-6)));
}

TEST(Estimates, AllowASumAnyOrder) {
  const auto total = estimate_of([] { return tensor({1e8, 1.0, -1e8}).sum(); });
  EXPECT_TRUE(admits(total, 0, 0));
  EXPECT_TRUE(admits(total, 0, 1));
  EXPECT_FALSE(admits(total, 0, 1000));
}

TEST(Estimates, GiveUpOnlyOnTheElementsThatARoundingDecides) {
  const auto below = estimate_of([] { return tensor({2.0, 1.0}).log().exp() < 2; });
  EXPECT_TRUE(below.admits(0, 0) && below.admits(0, 1));
  EXPECT_TRUE(below.admits(1, 1));
  EXPECT_FALSE(below.admits(1, 0));
}

}  // namespace
}  // namespace tarry::test
