#include <gtest/gtest.h>

#include "engine/cache/memory_cache.h"
#include "executable/upgrade.h"
#include "support/lru_cache.h"

namespace tarry::engine {
namespace {

using runtime::Executable;

TEST(LruCache, DropsWhatWasUsedLongestAgo) {
  LruCache<int, char> cache(10);
  cache.insert(1, 'a', 4);
  cache.insert(2, 'b', 4);
  EXPECT_EQ(*cache.find(1), 'a');
  cache.insert(3, 'c', 4);
  EXPECT_EQ(cache.find(2), nullptr);
  EXPECT_NE(cache.find(1), nullptr);
}

TEST(LruCache, ReplacesAKeyAndKeepsAnOversizedNewcomer) {
  LruCache<int, char> cache(10);
  cache.insert(1, 'a', 6);
  cache.insert(1, 'b', 6);
  cache.insert(2, 'c', 4);
  EXPECT_EQ(*cache.find(1), 'b');
  cache.insert(3, 'd', 99);
  EXPECT_EQ(*cache.find(3), 'd');
  EXPECT_EQ(cache.find(1), nullptr);
}

graph::Graph iota(int64_t size) {
  graph::Graph graph;
  graph.add_output(graph.add(graph::Op::Iota, kInt64, Dims(size)), graph::kNone);
  return graph;
}

std::shared_ptr<const Executable> executable(uint32_t version = kExecutableFormatVersion) {
  proto::Executable message;
  message.set_format_version(version);
  return std::make_shared<Executable>(message);
}

void insert(MemoryCache& cache, int64_t size,
            std::shared_ptr<const Executable> compiled = executable()) {
  cache.insert(iota(size).hash(),
               {.request = std::make_shared<cache::Request>(cache::Request{.graph = iota(size)}),
                .executable = std::move(compiled)});
}

bool holds(MemoryCache& cache, int64_t size) {
  return cache.find(iota(size).hash(), iota(size)) != nullptr;
}

TEST(MemoryCache, KeepsWhatRepeatsThroughAStreamOfOthers) {
  MemoryCache cache(10'000);
  insert(cache, 1);
  EXPECT_TRUE(holds(cache, 1));
  for (int size = 2; size < 1000; ++size) insert(cache, size);
  EXPECT_TRUE(holds(cache, 1));
  EXPECT_FALSE(holds(cache, 2));
}

TEST(MemoryCache, KeepsALoopOfMoreGraphsThanMayPass) {
  MemoryCache cache;
  int misses = 0;
  for (int turn = 0; turn < 3; ++turn) {
    misses = 0;
    for (int size = 1; size < 1000; ++size) {
      if (holds(cache, size)) continue;
      insert(cache, size);
      ++misses;
    }
  }
  EXPECT_EQ(misses, 0);
}

TEST(MemoryCache, DoesNotTrustTheHashAlone) {
  MemoryCache cache;
  insert(cache, 1);
  EXPECT_NE(cache.find(iota(1).hash(), iota(1)), nullptr);
  EXPECT_EQ(cache.find(iota(1).hash(), iota(2)), nullptr);
}

TEST(MemoryCache, FreesWhatItDrops) {
  MemoryCache cache(10'000);
  std::shared_ptr<const Executable> first = executable();
  const std::weak_ptr watch = first;
  insert(cache, 1, std::move(first));
  for (int size = 2; size < 1000; ++size) insert(cache, size);
  EXPECT_TRUE(watch.expired());
}

TEST(Executable, OfAnotherFormatVersionIsRefused) {
  EXPECT_ANY_THROW(executable(kExecutableFormatVersion + 1));
}

}  // namespace
}  // namespace tarry::engine
