// What a checkpointed function uses besides its inputs.

#include "tests/api/assertions.h"

namespace tarry::test {
namespace {

using autograd::checkpoint;
using autograd::Tensors;

TEST(Checkpoint, RefusesAWeightThatChangedBeforeBackward) {
  for (const bool is_frozen : {false, true}) {
    const Tensor w = ones(3).requires_grad_(!is_frozen);
    const Tensor x = ones(3).requires_grad_();
    const Tensor y = checkpoint([&](const Tensors& in) { return Tensors{in[0] * w}; }, {x})[0];
    w.detach().mul_(2);
    EXPECT_REFUSED(y.sum().backward(), "backward", "checkpoint", "[3]", "changed in place");
  }
}

TEST(Checkpoint, CountsEachBatchOnce) {
  const auto run = [](bool checkpoints) {
    const nn::BatchNorm norm(1);
    const auto block = [&](const Tensors& in) { return Tensors{norm(in[0]).exp()}; };
    const Tensor x = tensor({1.0, 2.0, 6.0}, {3, 1}).requires_grad_();
    Tensors y = {x};
    for (int i = 0; i < 2; ++i) y = checkpoints ? checkpoint(block, y) : block(y);
    mark_step();
    y[0].sum().backward();
    return cat({norm.running_mean, norm.running_var, norm.num_batches_tracked.view(1),
                x.grad().flatten()},
               0)
        .to_vector<double>();
  };
  EXPECT_TRUE(holds_list(tensor(run(true)), run(false)));
}

TEST(Checkpoint, RunsAgainFromTheStateThatItFirstHad) {
  const Tensor scale = ones(1);
  const auto block = [&](const Tensors& in) { return Tensors{in[0] * scale.add_(1).clone()}; };
  const Tensor x = ones(1).requires_grad_();
  checkpoint(block, checkpoint(block, {x}))[0].sum().backward();
  EXPECT_EQ(x.grad().item<float>(), 6);
  EXPECT_EQ(scale.item<float>(), 3);
}

TEST(Checkpoint, LeavesItsStateFitForAnotherBackward) {
  const Tensor scale = ones(1);
  const auto block = [&](const Tensors& in) { return Tensors{in[0] * scale.add_(1).clone()}; };
  const Tensor x = ones(1).requires_grad_();
  const Tensor y = (checkpoint(block, {x})[0] * scale).sum();
  for (int pass = 0; pass < 2; ++pass) y.backward({}, /*retain_graph=*/true);
  EXPECT_EQ(x.grad().item<float>(), 8);
}

}  // namespace
}  // namespace tarry::test
