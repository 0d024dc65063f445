#include "runtime/cpu/thread_pool.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <latch>
#include <thread>
#include <vector>

#include <gtest/gtest.h>

namespace tarry::runtime::cpu {
namespace {

TEST(ThreadPool, DoesEachPieceOnceAndGivesEachMemberOneChunkAtATime) {
  for (const int size : {2, 3, 7}) {
    ThreadPool pool(size);
    std::vector<std::atomic<bool>> busy(size);
    for (int round = 0; round < 3000; ++round) {
      std::vector<int> visits(1 + round % 67);
      pool.share(std::ssize(visits), size, [&](int64_t begin, int64_t end, int worker) {
        EXPECT_FALSE(busy.at(worker).exchange(true));
        for (int64_t i = begin; i < end; ++i) ++visits.at(i);
        busy[worker] = false;
      });
      ASSERT_EQ(std::ranges::count(visits, 1), std::ssize(visits)) << size << " workers";
    }
  }
}

TEST(ThreadPool, WakesHelpersThatSleepAndWaitsForOnesThatAreSlow) {
  constexpr int kSize = 3;
  constexpr std::chrono::milliseconds kLongerThanAnySpin{5};
  ThreadPool pool(kSize);
  for (int round = 0; round < 4; ++round) {
    std::latch all_began(kSize);
    std::vector<int> visits(kSize);
    pool.share(kSize, kSize, [&](int64_t, int64_t, int worker) {
      all_began.arrive_and_wait();
      if (worker > 0) std::this_thread::sleep_for(kLongerThanAnySpin);
      ++visits[worker];
    });
    EXPECT_EQ(visits, std::vector(kSize, 1));
    std::this_thread::sleep_for(kLongerThanAnySpin);
  }
}

TEST(ThreadPool, TakesOverFromAMemberThatIsHeldUp) {
  constexpr int64_t kPieces = 16;
  ThreadPool pool(2);
  std::atomic<bool> holding = false;
  std::atomic<int64_t> done = 0;
  pool.share(kPieces, 2, [&](int64_t begin, int64_t end, int) {
    if (!holding.exchange(true)) {
      while (done < kPieces - (end - begin)) std::this_thread::yield();
    }
    done += end - begin;
  });
  EXPECT_EQ(done, kPieces);
}

}  // namespace
}  // namespace tarry::runtime::cpu
