#include <gmock/gmock.h>

#include "lazy/autograd/view_map.h"
#include "tests/inspection.h"

namespace tarry::test {
namespace {

using testing::ElementsAre;

using SharedStorage = FreshSession;

TEST_F(SharedStorage, V1_AViewAndItsBaseSeeEachOthersWritesAcrossCuts) {
  const Tensor base = zeros({2, 2});
  const Tensor column = base.select(1, 1);
  mark_step();
  column.add_(5);
  EXPECT_THAT(floats(base), ElementsAre(0, 5, 0, 5));
  base[1].add_(1);
  EXPECT_THAT(floats(column), ElementsAre(5, 6));
}

TEST_F(SharedStorage, V2_ViewsOfOneTensorAreOneBuffer) {
  const int64_t before = memory_allocated();
  Tensor x = arange(24);
  const Tensor slice = x.slice(0, 4, 8);
  const Tensor matrix = x.view({4, 6});
  x = {};
  mark_step();
  EXPECT_EQ(address_of(slice), address_of(matrix));
  EXPECT_EQ(memory_allocated() - before, 24 * sizeof(int64_t));
  EXPECT_THAT(floats(slice), ElementsAre(4, 5, 6, 7));
}

TEST_F(SharedStorage, V3_CopyingIntoAMovingSliceIsOneGraph) {
  const Tensor log = zeros({4, 6});
  start_counting();
  for (int step = 0; step < 8; ++step) {
    log.flatten().slice(0, 3 * step, 3 * step + 3).copy_(full({3}, step, kFloat32));
    mark_step();
  }
  EXPECT_EQ(metrics::graph_count(), 1);
  EXPECT_EQ(counts().copies, 0);
  EXPECT_THAT(floats(log.select(1, 3)), ElementsAre(1, 3, 5, 7));
}

TEST_F(SharedStorage, V3_TwoWritesAndAReadAtMovingOffsetsAreOneGraph) {
  constexpr int64_t kLength = 12;
  const Tensor ring = zeros({kLength});
  std::vector<float> expected(kLength);
  start_counting();
  // The three windows pass through each other.
  for (int step = 0; step < 20; ++step) {
    const int first = step % 10;
    const int second = 3 * step % 10;
    const int read = 7 * step % 10;
    ring.slice(0, first, first + 3).add_(1);
    ring.slice(0, second, second + 3).fill_(step);
    const Tensor seen = ring.slice(0, read, read + 3) * 1;
    mark_step();

    for (int i = 0; i < 3; ++i) ++expected[first + i];
    for (int i = 0; i < 3; ++i) expected[second + i] = static_cast<float>(step);
    ASSERT_THAT(floats(seen), testing::ElementsAreArray(&expected[read], 3));
  }
  EXPECT_EQ(floats(ring), expected);
  EXPECT_EQ(metrics::graph_count(), 1);
}

TEST_F(SharedStorage, V4_AnExpandedViewRefusesAWrite) {
  const Tensor row = tensor({1.0, 2.0});
  EXPECT_THAT([&] { row.expand({3, 2}).add_(1); },
              testing::ThrowsMessage<Error>(
                  testing::HasSubstr("add_: cannot write through an expanded view")));
  EXPECT_THAT(floats(row), ElementsAre(1, 2));
}

TEST_F(SharedStorage, AViewWhoseRowsInterleaveTakesAWriteUnlessTheyMeet) {
  const Tensor base = arange(9).to(kFloat32);
  lazy::view_of(base, {.sizes = {3, 2}, .strides = {2, 3}, .offset = 1}).mul_(-1);
  EXPECT_THAT(floats(base), ElementsAre(0, -1, 2, -3, -4, -5, -6, 7, -8));
  EXPECT_THROW(lazy::view_of(base, {.sizes = {3, 2}, .strides = {2, 4}}).mul_(-1), Error);
}

TEST_F(SharedStorage, ReadingReadyDataCompilesNothing) {
  const Tensor x = tensor({1.0, 2.0, 3.0, 4.0}, {2, 2});
  EXPECT_THAT(floats(x.t()), ElementsAre(1, 3, 2, 4));
  EXPECT_EQ(metrics::graph_count(), 0);
}

}  // namespace
}  // namespace tarry::test
