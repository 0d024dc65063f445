#include "alias_analysis/arena.h"

#include <random>
#include <vector>

#include <gtest/gtest.h>

namespace tarry::alias {
namespace {

TEST(Arena, NeverOverlapsWhatIsAliveTogether) {
  for (unsigned seed = 0; seed < 200; ++seed) {
    std::mt19937 random(seed);
    std::vector<Reservation> all(30);
    for (Reservation& each : all) {
      each.first = static_cast<int>(random() % 20);
      each.last = each.first + static_cast<int>(random() % 6);
      each.bytes = std::max<int64_t>(static_cast<int64_t>(random() % 5500) - 500, 0);
    }
    const int64_t size = pack_arena(all, seed % 2 == 0 ? Packing::Quick : Packing::Tight);
    for (const Reservation& a : all) {
      ASSERT_EQ(a.offset % kArenaAlignment, 0);
      ASSERT_LE(a.offset + a.bytes, size);
      for (const Reservation& b : all) {
        if (&a == &b || a.bytes * b.bytes == 0 || a.last < b.first || b.last < a.first) continue;
        ASSERT_TRUE(a.offset + a.bytes <= b.offset || b.offset + b.bytes <= a.offset);
      }
    }
  }
}

TEST(Arena, PackedTightlyLeavesNoGapUnderALongLivedValue) {
  std::vector<Reservation> all = {{.first = 0, .last = 1, .bytes = 1024},
                                  {.first = 1, .last = 3, .bytes = 256},
                                  {.first = 2, .last = 3, .bytes = 2048}};
  EXPECT_EQ(pack_arena(all, Packing::Quick), 1024 + 256 + 2048);
  EXPECT_EQ(pack_arena(all, Packing::Tight), 256 + 2048);
}

TEST(Arena, HoldsAChainInTheSpaceOfTwoLinks) {
  std::vector<Reservation> chain(50);
  for (int i = 0; i < 50; ++i) chain[i] = {.first = i, .last = i + 1, .bytes = 1024};
  EXPECT_EQ(pack_arena(chain), 2048);
}

}  // namespace
}  // namespace tarry::alias
