#include "runtime/allocator.h"

#include <map>

#include <gmock/gmock.h>

#include "runtime/buffer.h"
#include "tarry/error.h"

namespace tarry::runtime {
namespace {

constexpr int64_t kMiB = 1 << 20;

/// Keeps count, and backs each block with a single byte.
class CountedMemory final : public Memory {
 public:
  std::byte* allocate(int64_t bytes) override {
    auto block = std::make_unique<std::byte>();
    std::byte* address = block.get();
    blocks[address] = std::move(block);
    return address;
  }
  void release(const std::vector<std::byte*>& freed) override {
    for (std::byte* block : freed) EXPECT_EQ(blocks.erase(block), 1);
  }
  int64_t capacity() const override { return 1024 * kMiB; }

  std::map<std::byte*, std::unique_ptr<std::byte>> blocks;
};

class CachingAllocator : public testing::Test {
 protected:
  CountedMemory memory;
  Allocator allocator{memory};
};

TEST_F(CachingAllocator, ReusesABlockForACloseSize) {
  const std::byte* first = Buffer(allocator, 1000).data();
  EXPECT_EQ(Buffer(allocator, 1010).data(), first);
  EXPECT_EQ(allocator.stats().system_allocations, 1);
}

TEST_F(CachingAllocator, GivesTheLowestBlockThatIsAccepted) {
  std::vector<std::byte*> cached(5);
  for (std::byte*& block : cached) block = allocator.allocate(1000, 0).data;
  for (std::byte* block : cached) allocator.deallocate({.data = block}, 1000, 0);
  std::ranges::sort(cached);

  const auto take = [&](const BlockFilter& accepts) {
    return allocator.allocate(1000, 0, accepts).data;
  };
  EXPECT_EQ(take([&](const Block& block) { return block.data > cached[1]; }), cached[2]);
  EXPECT_THAT(cached, testing::Not(testing::Contains(take([](const Block&) { return false; }))));
  for (const int index : {0, 1, 3, 4}) EXPECT_EQ(take({}), cached[index]);
}

TEST_F(CachingAllocator, GivesABlockBackToItsStreamWithTheVisitsOfOthers) {
  const std::byte* block = nullptr;
  {
    Buffer visited(allocator, 1000, 1);
    block = visited.data();
    visited.add_use({.stream = 2, .ticket = 5});
    visited.add_use({.stream = 2, .ticket = 7});
  }
  EXPECT_NE(Buffer(allocator, 1000, 2).data(), block);
  const Allocator::Loan again = allocator.arena(1000, 1);
  EXPECT_EQ(again->data, block);
  ASSERT_EQ(again->uses_by_other_streams.size(), 1);
  EXPECT_EQ(again->uses_by_other_streams[0].ticket, 7);
}

TEST_F(CachingAllocator, CountsTheBytesAskedFor) {
  const Buffer kept(allocator, 100);
  {
    const Buffer dropped(allocator, 30);
  }
  EXPECT_EQ(allocator.stats().allocated, 100);
  EXPECT_EQ(allocator.stats().peak, 130);
  allocator.reset_peak();
  EXPECT_EQ(allocator.stats().peak, 100);
}

TEST_F(CachingAllocator, CountsTheArenaOnlyInThePeakAndAtItsPlannedSize) {
  const std::byte* large = allocator.arena(5000, 0)->data;
  allocator.reset_peak();
  EXPECT_EQ(allocator.arena(200, 0)->data, large);
  EXPECT_EQ(allocator.stats().allocated, 0);
  EXPECT_EQ(allocator.stats().peak, 200);
}

TEST_F(CachingAllocator, ReleasesNoArenaWhoseStepIsStillToBeQueued) {
  {
    const Allocator::Loan arena = allocator.arena(5000, 0);
    allocator.release_cache();
    EXPECT_TRUE(memory.blocks.contains(arena->data));
  }
  allocator.release_cache();
  EXPECT_THAT(memory.blocks, testing::IsEmpty());
}

TEST_F(CachingAllocator, EmptiesItsCacheBeforeItGivesUp) {
  allocator.set_capacity(10 * kMiB);
  {
    const Buffer cached(allocator, 6 * kMiB);
  }
  const Buffer fits(allocator, 8 * kMiB);
  EXPECT_EQ(memory.blocks.size(), 1);
  EXPECT_THAT([&] { Buffer(allocator, 4 * kMiB); },
              testing::ThrowsMessage<Error>(testing::HasSubstr(
                  "asked for 4194304 bytes while tensors hold 8388608 of 10485760")));
}

TEST_F(CachingAllocator, DoesNotHoardBlocksOfEverySize) {
  for (int64_t size = 1; size <= 64; ++size) {
    const Buffer passing(allocator, size * kMiB);
    ASSERT_LE(allocator.stats().reserved, (2 * size + 64) * kMiB * 17 / 16);
  }
}

}  // namespace
}  // namespace tarry::runtime
