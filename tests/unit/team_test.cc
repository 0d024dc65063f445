#include <algorithm>
#include <atomic>
#include <chrono>
#include <latch>
#include <thread>
#include <vector>

#include <gtest/gtest.h>

#include "runtime/cpu/pool_team.h"

namespace tarry::runtime::cpu {
namespace {

TEST(PoolTeam, DoesEachPieceOnceAndGivesEachMemberOneChunkAtATime) {
  for (const int size : {2, 3, 7}) {
    PoolTeam team(size);
    std::vector<std::atomic<bool>> busy(size);
    for (int round = 0; round < 3000; ++round) {
      std::vector<int> visits(1 + round % 67);
      team.share(std::ssize(visits), size, [&](int64_t begin, int64_t end, int member) {
        EXPECT_FALSE(busy.at(member).exchange(true));
        for (int64_t i = begin; i < end; ++i) ++visits.at(i);
        busy[member] = false;
      });
      ASSERT_EQ(std::ranges::count(visits, 1), std::ssize(visits)) << size << " members";
    }
  }
}

TEST(PoolTeam, WakesHelpersThatSleepAndWaitsForOnesThatAreSlow) {
  constexpr int kSize = 3;
  constexpr std::chrono::milliseconds kLongerThanAnySpin{5};
  PoolTeam team(kSize);
  for (int round = 0; round < 4; ++round) {
    std::latch all_began(kSize);
    std::vector<int> visits(kSize);
    team.share(kSize, kSize, [&](int64_t, int64_t, int member) {
      all_began.arrive_and_wait();
      if (member > 0) std::this_thread::sleep_for(kLongerThanAnySpin);
      ++visits[member];
    });
    EXPECT_EQ(visits, std::vector(kSize, 1));
    std::this_thread::sleep_for(kLongerThanAnySpin);
  }
}

TEST(PoolTeam, TakesOverFromAMemberThatIsHeldUp) {
  constexpr int64_t kPieces = 16;
  PoolTeam team(2);
  std::atomic<bool> holding = false;
  std::atomic<int64_t> done = 0;
  team.share(kPieces, 2, [&](int64_t begin, int64_t end, int) {
    if (!holding.exchange(true)) {
      while (done < kPieces - (end - begin)) std::this_thread::yield();
    }
    done += end - begin;
  });
  EXPECT_EQ(done, kPieces);
}

}  // namespace
}  // namespace tarry::runtime::cpu
