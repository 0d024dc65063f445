#include <dlpack/dlpack.h>
#include <gmock/gmock.h>

#include "tests/inspection.h"
#include "tests/scenarios/library_workspace.h"

namespace tarry::test {
namespace {

using testing::FloatNear;
using testing::Pointwise;

constexpr int64_t kRows = 4096;
constexpr int64_t kWidth = 8;
constexpr int64_t kWords = 1024;
constexpr int64_t kBytes = kRows * kWords * 4;

class Logits : public FreshSession {
 protected:
  Logits() { start_counting(); }

  Tensor forward() const { return matmul(x_, weight_); }
  Tensor loss_of(const Tensor& logits) const { return cross_entropy(logits, labels_); }
  void update() const {
    const NoGradGuard no_grad;
    weight_.add_(weight_.grad() * -100);
  }

  Tensor x_ = randn({kRows, kWidth}).requires_grad_();
  Tensor weight_ = (randn({kWidth, kWords}) / 3).requires_grad_();
  Tensor labels_ = randint(kWords, {kRows});
};

TEST_F(Logits, AreNeverWholeAndAreRightIfReadAfterTheUpdate) {
  const std::vector<float> row = floats(matmul(x_.slice(0, 0, 1), weight_));
  const int64_t held = memory_allocated();
  const Tensor logits = forward();
  const Tensor loss = loss_of(logits);
  loss.backward();
  const int64_t workspace = library_workspace();
  mark_step();
  EXPECT_LT(memory_allocated() - held, kBytes / 16);
  EXPECT_LT(max_memory_allocated() - held - workspace, kBytes * 0.6);
  const std::vector<float> of_weight = floats(weight_.grad());
  const std::vector<float> of_x = floats(x_.grad());

  const Tensor old_x = x_.detach().clone().requires_grad_();
  const Tensor old_weight = weight_.detach().clone().requires_grad_();
  update();
  mark_step();
  EXPECT_THAT(floats(logits.slice(0, 0, 1)), Pointwise(FloatNear(1e-5), row));

  // A read makes them an output, so this loss is not taken in blocks.
  const Tensor whole = matmul(old_x, old_weight);
  const Tensor expected = loss_of(whole);
  expected.backward();
  EXPECT_NEAR(loss.item<float>(), expected.item<float>(), 1e-5);
  EXPECT_THAT(of_weight, Pointwise(FloatNear(1e-7), floats(old_weight.grad())));
  EXPECT_THAT(of_x, Pointwise(FloatNear(1e-8), floats(old_x.grad())));
}

TEST_F(Logits, AreNotMistakenForTheGradientOfAWideWeight) {
  const Tensor weight = randn({1024, 4096}).requires_grad_();
  mark_step();
  const int64_t held = memory_allocated();
  matmul(randn({2, 1024}), weight).sum().backward();
  const Tensor norm = (weight.grad() * weight.grad()).sum();
  mark_step();
  EXPECT_GE(memory_allocated() - held, weight.numel() * 4);
}

TEST_F(Logits, LetGoOfTheOldWeightAsTheyDie) {
  Tensor logits = forward();
  loss_of(logits).backward();
  mark_step();
  const int64_t held = memory_allocated();
  update();
  mark_step();
  EXPECT_EQ(memory_allocated() - held, kWidth * kWords * 4);
  logits = Tensor();
  EXPECT_LE(memory_allocated(), held);
}

TEST_F(Logits, OutliveAFailedCut) {
  const StreamGuard own_recording{Stream()};
  const std::vector<float> row = floats(matmul(x_.slice(0, 0, 1), weight_));
  const Tensor logits = forward();
  loss_of(logits).backward();
  mark_step();
  session().lock()->recording().abandon(
      lazy::Failure::reported(std::make_exception_ptr(Error("a failed cut"))));
  EXPECT_THAT(floats(logits.slice(0, 0, 1).clone()), Pointwise(FloatNear(1e-5), row));
}

TEST_F(Logits, AreComputedBeforeTheirWeightIsLent) {
  const StreamGuard own_recording{Stream()};
  const Tensor logits = forward();
  loss_of(logits).backward();
  mark_step();
  const int64_t held = memory_allocated();
  DLManagedTensor* loan = to_dlpack(weight_.detach());
  EXPECT_GT(memory_allocated() - held, kBytes * 0.9);
  loan->deleter(loan);
}

TEST_F(Logits, AreOutputsAgainOnceAScriptKeepsUsingThem) {
  const StreamGuard own_recording{Stream()};
  const int64_t held = memory_allocated();
  for (int step = 0; step < 3; ++step) {
    const Tensor logits = forward();
    loss_of(logits).backward();
    mark_step();
    EXPECT_EQ(memory_allocated() - held >= kBytes, step == 2) << step;
    EXPECT_GT(logits.amax(1).mean().item<float>(), 1);
  }
}

}  // namespace
}  // namespace tarry::test
