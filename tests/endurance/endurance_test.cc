#include <fstream>
#include <sstream>
#include <string>

#include <gmock/gmock.h>
#include <malloc.h>

#include "tests/cache/scratch_cache.h"
#include "tests/endurance/trainer.h"

// A sanitizer brings a heap of its own.
// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" [[gnu::weak]] size_t __sanitizer_get_current_allocated_bytes();

namespace tarry::test {
namespace {

constexpr int64_t kMegabyte = 1 << 20;

int64_t heap_bytes() {
  synchronize();
  Background::finish_both();
  if (__sanitizer_get_current_allocated_bytes != nullptr)
    return static_cast<int64_t>(__sanitizer_get_current_allocated_bytes());
  const struct mallinfo2 heap = mallinfo2();
  return static_cast<int64_t>(heap.uordblks + heap.hblkhd);
}

/// Of the executable memory that no file backs.
int64_t machine_code_bytes() {
  int64_t bytes = 0;
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    int64_t begin = 0;
    int64_t end = 0;
    char dash = 0;
    std::string access;
    std::istringstream(line) >> std::hex >> begin >> dash >> end >> access;
    if (access == "r-xp" && line.find_first_of("/[") == std::string::npos) bytes += end - begin;
  }
  return bytes;
}

using Endurance = ScratchCache;

TEST_F(Endurance, AHundredThousandStepsTakeNoMemoryAndCompileNothing) {
  Trainer trainer;
  for (int i = 0; i < 1000; ++i) trainer.step(4);
  const int64_t heap = heap_bytes();
  const runtime::MemoryStats before = allocator().stats();
  start_counting();
  for (int i = 0; i < 100'000; ++i) trainer.step(4);
  // Less than a byte a step.
  EXPECT_LT(heap_bytes() - heap, 64 << 10);
  EXPECT_EQ(allocator().stats().allocated, before.allocated);
  EXPECT_EQ(allocator().stats().system_allocations, before.system_allocations);
  EXPECT_EQ(counts().graphs.size(), 1);
  EXPECT_EQ(counts().compiles.count, 0);
}

TEST_F(Endurance, TenThousandShapesStayWithinBothCaches) {
  settings_.max_bytes = kMegabyte;
  restart();
  const auto run = [](int64_t first, int64_t end) {
    for (int64_t i = first; i < end; ++i) {
      const int64_t rows = 1 + i / 100;
      const int64_t columns = 1 + i % 100;
      ASSERT_EQ(ones({rows, columns}).matmul(ones({columns, 3})).sum().item<float>(),
                static_cast<float>(3 * rows * columns));
    }
  };
  run(0, 5000);
  const int64_t heap = heap_bytes();
  run(5000, 10'000);
  EXPECT_EQ(counts().graphs.size(), 10'000);
  // What still grows is the set of hashes by which graphs are counted.
  EXPECT_LT(heap_bytes() - heap, kMegabyte);
  EXPECT_LE(bytes_on_disk(), settings_.max_bytes);
}

TEST_F(Endurance, MachineCodeGoesWithTheLastGraphThatUsesIt) {
  const auto run = [](int64_t size) { ones({size}).sum().item<float>(); };
  run(1);
  const int64_t before = machine_code_bytes();
  for (int depth = 1; depth <= 20; ++depth) {
    Tensor x = rand({8});
    for (int i = 0; i < depth; ++i) x = x.sin();
    mark_step();
  }
  const int64_t grown = machine_code_bytes() - before;
  ASSERT_GT(grown, 0);
  for (int64_t size = 2; size < 600; ++size) run(size);
  EXPECT_LT(machine_code_bytes() - before, grown / 2);
}

TEST_F(Endurance, ATensorMayHaveMoreElementsThanAnInt32Counts) {
  constexpr int64_t kRow = (int64_t{1} << 30) + 3;
  Tensor x = ones({2, kRow}, kUInt8);
  x[1][kRow - 1].fill_(7);
  mark_step();
  x.add_(tensor({1, 2}, {2, 1}).to(kUInt8));
  EXPECT_THAT(x.sum(1).to_vector<int64_t>(), testing::ElementsAre(2 * kRow, 3 * kRow + 6));
  EXPECT_THAT(x.flatten().gather(0, tensor({int64_t{0}, 2 * kRow - 1})).to_vector<int64_t>(),
              testing::ElementsAre(2, 9));
  x = {};
  allocator().release_cache();
}

}  // namespace
}  // namespace tarry::test
