#include "runtime/executor.h"

#include <atomic>
#include <future>

#include <gmock/gmock.h>

#include "tarry/error.h"

namespace tarry::runtime {
namespace {

TEST(Executor, ReturnsBeforeTheWorkIsDoneAndKeepsItsOrder) {
  std::promise<void> gate;
  std::vector<int> order;
  Executor executor;
  executor.submit([&] {
    gate.get_future().wait();
    order.push_back(1);
  });
  const auto second = executor.submit([&] { order.push_back(2); });
  EXPECT_FALSE(executor.idle());
  gate.set_value();
  executor.wait(second->ticket);
  EXPECT_THAT(order, testing::ElementsAre(1, 2));
}

TEST(Executor, BoundsHowFarTheCallerRunsAhead) {
  std::atomic<int> finished = 0;
  Executor executor;
  for (int submitted = 1; submitted <= 1000; ++submitted) {
    executor.submit([&] {
      std::this_thread::yield();
      ++finished;
    });
    ASSERT_LE(submitted - finished, 16);
  }
}

TEST(Executor, PoisonsOnlyTheTaskThatThrowsAndReportsItOnce) {
  Executor executor;
  const auto before = executor.submit([] {});
  const auto failed = executor.submit([] { throw Error("lost"); });
  const auto after = executor.submit([] {});
  executor.wait(after->ticket);
  EXPECT_TRUE(failed->failure());
  EXPECT_FALSE(after->failure());
  EXPECT_NO_THROW(executor.report(before->ticket));
  EXPECT_THROW(executor.report(after->ticket), Error);
  EXPECT_NO_THROW(executor.report(after->ticket));
}

}  // namespace
}  // namespace tarry::runtime
