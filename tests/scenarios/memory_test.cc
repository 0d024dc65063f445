#include <thread>

#include <gmock/gmock.h>

#include "tests/inspection.h"

namespace tarry::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

using Memory = FreshSession;

constexpr int64_t kTooMany = int64_t{1} << 40;

void expect_no_room() {
  EXPECT_THAT([] { mark_step(); }, ThrowsMessage<Error>(HasSubstr(" out of memory.")));
}

TEST_F(Memory, RunningOutDropsOnlyWhatDependsOnTheAllocation) {
  const Tensor before = tensor({1.0}).add_(1);
  const Tensor huge = zeros({kTooMany});
  const Tensor dependent = huge.sum();
  const Tensor after = before.add_(1) * 2;
  expect_no_room();
  EXPECT_THAT(floats(before), ElementsAre(3));
  EXPECT_THAT(floats(after), ElementsAre(6));
  EXPECT_THAT([&] { dependent + 1; }, ThrowsMessage<Error>(HasSubstr("the tensor has no value")));
}

TEST_F(Memory, RunningOutKeepsTheWritesBeforeABackwardPass) {
  const Tensor w = tensor({1.0}).requires_grad_();
  const Tensor small = tensor({1.0}).requires_grad_();
  const auto accumulate = [&](int64_t count) {
    ((w * rand({count})).cumsum(0).amax(0) * 0 + w * 2 + small).sum().backward();
  };
  accumulate(2);
  mark_step();
  w.grad().mul_(0);
  accumulate(kTooMany);
  expect_no_room();
  accumulate(2);
  EXPECT_THAT(floats(w.grad()), ElementsAre(2));
  EXPECT_THAT(floats(small.grad()), ElementsAre(2));
}

TEST_F(Memory, RunningOutKeepsAModelThatWasJustMade) {
  const auto trained = [](bool overreach) {
    const Tensor x = ones({1, 4}).expand({kTooMany, 4}) * 2;
    manual_seed(1);
    const nn::Linear layer(4, 4);
    optim::AdamW optimizer(layer.parameters());
    const auto step = [&](const Tensor& batch) {
      optimizer.zero_grad();
      layer(batch).tanh().sum().backward();
      optimizer.step();
    };
    if (overreach) step(x);
    expect_no_room();
    step(ones({2, 4}));
    return floats(layer.weight);
  };
  EXPECT_EQ(trained(true), trained(false));
}

TEST_F(Memory, RunningOutLeavesNoResultHalfWritten) {
  const Tensor joined = cat({ones(2), rand({kTooMany}).cumsum(0).slice(0, 0, 2)});
  expect_no_room();
  EXPECT_THAT([&] { floats(joined); }, ThrowsMessage<Error>(HasSubstr("the tensor has no value")));
}

TEST_F(Memory, RunningOutWithinAConvolutionKeepsWhatIsUnrelated) {
  const Tensor a = ones({8, 8});
  const Tensor unrelated = a.matmul(a).matmul(a);
  // Only a GPU's expansion stores the padding, and cuDNN does not take float64.
  const Tensor convolved = conv(ones({1, 1, 1, 1}, kFloat64), ones({1, 1, 3, 3}, kFloat64), {},
                                {.stride = 1 << 19, .padding = 1 << 19})
                               .sum();
  if (current_device().is_cuda()) {
    expect_no_room();
  } else {
    EXPECT_EQ(convolved.item<double>(), 1);
  }
  EXPECT_EQ(unrelated[0][0].item<float>(), 64);
}

TEST_F(Memory, RunningOutIsToldToTheThreadThatAskedForTooMuch) {
  const Tensor total = tensor({1.0});
  std::thread([&] { total.add_(rand({kTooMany}).cumsum(0).amax(0)); }).join();
  EXPECT_THAT(floats(ones(1) * 2), ElementsAre(2));
  EXPECT_THAT([&] { floats(total); }, ThrowsMessage<Error>(HasSubstr(" out of memory.")));
  EXPECT_THAT(floats(total), ElementsAre(1));
}

TEST_F(Memory, ALoopThatNeverCutsKeepsFewBatches) {
  const std::vector<float> batch(1 << 20, 1);
  const Tensor total = zeros({});
  start_counting();
  const int64_t before = memory_allocated();
  for (int i = 0; i < 20; ++i) total.add_(tensor(batch, {1 << 20}).amax(0));
  EXPECT_EQ(total.item<float>(), 20);
  EXPECT_LT(max_memory_allocated() - before, 2 * std::ssize(batch) * int64_t{sizeof(float)});
  EXPECT_EQ(metrics::graph_count(), 1);
}

}  // namespace
}  // namespace tarry::test
