// Uploads overlap computation, and still wait for all that they must. The simulator runs only the
// work that the host waits for, so what has not run after a read is what that read did not follow.
// It fails a test in which two streams touch the same bytes with no wait between them.

#include <algorithm>
#include <set>
#include <span>

#include "lazy/ops/transfer.h"
#include "lazy/recording/sessions.h"
#include "tests/cuda/simulated.h"

namespace tarry::test {
namespace {

using testing::Each;

constexpr int64_t kSide = 12;
constexpr int64_t kElements = kSide * kSide;

class Upload : public Simulated {
 protected:
  Upload() {
    synchronize();
    allocator().release_cache();
    simulator::reset_counters();
  }

  static Tensor batch_of(float value) {
    return tensor(std::vector(kElements, value), {kSide, kSide});
  }
  static uint64_t steps_run() { return simulator::counters().matmul_runs.float32; }
  static const std::byte* block_of(const Tensor& x) {
    return lazy::impl(x).storage->buffer->data();
  }

  /// Adds the batch to the total, with one matmul.
  void step(const Tensor& batch) const {
    total_.add_(matmul(batch, identity_));
    mark_step();
  }
  std::vector<float> total() const { return floats(total_); }

  static std::shared_ptr<std::byte> pinned_batch_of(float value) {
    runtime::Stream& stream = lazy::session_of(current_device()).device().stream();
    const auto block = stream.allocate_pinned(kElements * sizeof(float));
    refill(block.get(), value);
    return block;
  }
  static void refill(std::byte* block, float value) {
    std::fill_n(reinterpret_cast<float*>(block), kElements, value);
  }
  static Tensor upload_pinned(const std::shared_ptr<std::byte>& block) {
    return lazy::upload_pinned({.dtype = kFloat32, .sizes = {kSide, kSide}}, block.get(), block);
  }

 private:
  Tensor total_ = zeros({kSide, kSide}).clone();
  Tensor identity_ = (arange(kSide).view({kSide, 1}) == arange(kSide)).to(kFloat32);
};

TEST_F(Upload, DoesNotWaitForTheStepThatIsRunning) {
  for (uint64_t queued = 0; queued < 6; ++queued) {
    const Tensor batch = batch_of(2);
    EXPECT_THAT(floats(batch), Each(2));
    EXPECT_LT(steps_run(), std::max<uint64_t>(queued, 1));
    step(batch);
  }
  EXPECT_THAT(total(), Each(12));
}

TEST_F(Upload, DoesNotWaitForAStepOfSeveralRunsOnAnotherStream) {
  const Stream side;
  const Tensor rate = tensor({1.0});
  const auto prefetch = [&] {
    const StreamGuard guard(side);
    return batch_of(1);
  };
  step(prefetch());
  rate.mul_(0.5);
  mark_step();
  EXPECT_THAT(floats(prefetch()), Each(1));
  EXPECT_EQ(steps_run(), 0);
}

TEST_F(Upload, ALoopThatNeverReadsTakesTwoBlocksAndMissesNoWait) {
  std::set<const std::byte*> blocks;
  for (int value = 1; value <= 100; ++value) {
    const Tensor batch = batch_of(value);
    blocks.insert(block_of(batch));
    step(batch);
  }
  EXPECT_THAT(total(), Each(5050));
  EXPECT_EQ(blocks.size(), 2);
  EXPECT_GE(simulator::counters().graph_launches, 96);
}

TEST_F(Upload, ALoopThatReadsEachStepTakesOneBlock) {
  std::set<const std::byte*> blocks;
  for (int count = 1; count <= 4; ++count) {
    const Tensor batch = batch_of(1);
    blocks.insert(block_of(batch));
    step(batch);
    EXPECT_THAT(total(), Each(count));
  }
  EXPECT_EQ(blocks.size(), 1);
}

TEST_F(Upload, ABlockThatWasDonatedIsNotRefilledTooSoon) {
  for (int value = 1; value <= 10; ++value) {
    const Tensor batch = batch_of(value).mul_(2);
    mark_step();
    step(batch);
  }
  EXPECT_THAT(total(), Each(110));
}

TEST_F(Upload, APinnedSourceIsReadInPlaceAndKeptUntilThen) {
  std::shared_ptr<std::byte> block = pinned_batch_of(3);
  const std::byte* address = block.get();
  const Tensor batch = upload_pinned(block);
  block = nullptr;
  block = pinned_batch_of(4);
  EXPECT_NE(block.get(), address);
  EXPECT_THAT(floats(batch), Each(3));

  simulator::reset_counters();
  EXPECT_EQ(pinned_batch_of(5).get(), address);
  EXPECT_EQ(simulator::counters().calls_to("cuMemHostAlloc"), 0);
}

TEST_F(Upload, APinnedSourceMayBeRefilledAfterAnyReadWaitOrBlockingUpload) {
  const auto block = pinned_batch_of(1);
  const Tensor first = upload_pinned(block);
  EXPECT_THAT(total(), Each(0));
  refill(block.get(), 2);
  const Tensor second = upload_pinned(block);
  default_stream().synchronize();
  refill(block.get(), 3);
  const Tensor third = upload_pinned(block);
  const Tensor blocking = tensor({1.0});
  refill(block.get(), 4);
  EXPECT_THAT(floats(third), Each(3));
  EXPECT_THAT(floats(first), Each(1));
  EXPECT_THAT(floats(second), Each(2));
}

}  // namespace
}  // namespace tarry::test
