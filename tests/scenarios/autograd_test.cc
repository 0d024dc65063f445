#include <cmath>

#include <gmock/gmock.h>

#include "tests/closeness.h"
#include "tests/inspection.h"
#include "tests/scenarios/library_workspace.h"

namespace tarry::test {
namespace {

using autograd::Context;
using autograd::Tensors;
using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;
using testing::ThrowsMessage;

using Gradients = FreshSession;

TEST_F(Gradients, A1_TheFirstGradientIsTakenOver) {
  const Tensor weight = ones({8, 8}).requires_grad_();
  const Tensor x = ones({2, 8});
  const Tensor upstream = ones({2, 8});
  start_counting();
  linear(x, weight).backward(upstream);
  const proto::Executable plan = plan_of_recording();
  ASSERT_EQ(plan.steps_size(), 1);
  EXPECT_TRUE(plan.steps(0).call().results(0).buffer().has_output());
  EXPECT_THAT(floats(weight.grad()), Each(2));
}

TEST_F(Gradients, A2_TwoLeavesDoNotShareOneGradient) {
  const Tensor a = ones({3}).requires_grad_();
  const Tensor b = ones({3}).requires_grad_();
  (a + b).sum().backward();
  for (const float expected : {5.0F, 25.0F}) {
    EXPECT_THAT(floats(a.grad().mul_(5)), Each(expected));
    EXPECT_THAT(floats(b.grad()), Each(1));
  }
}

TEST_F(Gradients, A3_WhatAHookKeepsDoesNotChange) {
  const Tensor x = ones({3}).requires_grad_();
  Tensors kept;
  const uint64_t handle = x.register_hook([&](const Tensor& gradient) {
    kept.push_back(gradient);
    return Tensor();
  });
  for (int pass = 0; pass < 3; ++pass) {
    if (pass == 2) x.remove_hook(handle);
    (x * 2 + x[0]).sum().backward();
    mark_step();
  }
  ASSERT_EQ(kept.size(), 2);
  for (const Tensor& gradient : kept) EXPECT_THAT(floats(gradient), ElementsAre(5, 2, 2));
  EXPECT_THAT(floats(x.grad()), ElementsAre(15, 6, 6));
}

TEST_F(Gradients, HooksReplaceAGradientInTurn) {
  const Tensor x = ones({2}).requires_grad_();
  const Tensor y = x * 3;
  y.register_hook([](const Tensor& g) { return g + 1; });
  y.register_hook([](const Tensor& g) { return g * 10; });
  y.sum().backward({}, /*retain_graph=*/true);
  EXPECT_THAT(floats(x.grad()), Each(60));
  y.register_hook([](const Tensor& g) { return g.sum(); });
  EXPECT_THAT([&] { y.sum().backward(); }, ThrowsMessage<Error>(HasSubstr("a hook turned")));
  EXPECT_THAT([&] { y[0].register_hook([](const Tensor& g) { return g; }); },
              ThrowsMessage<Error>(HasSubstr("view")));
}

autograd::Function sine_and_tanh() {
  return {.name = "sine_and_tanh",
          .forward =
              [](Context& context, const Tensors& in) {
                context.save_for_backward(in);
                return Tensors{in[0].sin(), in[0].tanh()};
              },
          .backward =
              [](const Context& context, const Tensors& g) {
                const Tensor x = context.saved()[0];
                const Tensor first = g[0].defined() ? g[0] * x.cos() : Tensor();
                const Tensor second = g[1].defined() ? g[1] * (1 - x.tanh().square()) : Tensor();
                if (first.defined() && second.defined()) return Tensors{first + second};
                return Tensors{first.defined() ? first : second};
              }};
}

TEST_F(Gradients, A5_EachPatternOfAbsentGradientsIsOneFusedGraph) {
  const Tensor values = full({5}, 0.5);
  start_counting();
  for (const auto& [first, second] : {std::pair(true, false), std::pair(false, true),
                                      std::pair(true, true), std::pair(true, false)}) {
    const Tensor x = values.detach().requires_grad_();
    {
      const Tensors y = sine_and_tanh()({x});
      (first && second ? y[0] + y[1] : y[first ? 0 : 1]).sum().backward();
    }
    const proto::Executable plan = plan_of_recording();
    ASSERT_EQ(plan.steps_size(), 1);
    EXPECT_EQ(plan.kernels(0).ops().find("cos") != std::string::npos, first);
    EXPECT_EQ(plan.kernels(0).ops().find("tanh") != std::string::npos, second);
    const double expected =
        (first ? std::cos(0.5) : 0) + (second ? 1 - std::pow(std::tanh(0.5), 2) : 0);
    EXPECT_TRUE(all_close(x.grad().to_vector<double>(), std::vector(5, expected)));
  }
  EXPECT_EQ(metrics::graph_count(), 3);
  EXPECT_EQ(metrics::compile_count(), 3);
}

TEST_F(Gradients, A6_AnUnusedBranchGivesNoNanAndAnUnusedLeafNoGradient) {
  const Tensor x = zeros({2}).requires_grad_();
  const Tensor unused = ones({2}).requires_grad_();
  const Tensors y = autograd::checkpoint(
      [](const Tensors& in) { return Tensors{in[0] * 2, in[0].sqrt() * in[1]}; }, {x, unused});
  y[0].sum().backward();
  EXPECT_THAT(floats(x.grad()), Each(2));
  EXPECT_FALSE(unused.grad().defined());
}

TEST_F(Gradients, A7_AFunctionWhoseSavedTensorChangedSaysSo) {
  const Tensor x = ones({2}).requires_grad_();
  const Tensor y = sine_and_tanh()({x})[0];
  x.detach().add_(1);
  EXPECT_THAT([&] { y.sum().backward(); },
              ThrowsMessage<Error>(HasSubstr("sine_and_tanh needs a tensor")));
  EXPECT_FALSE(x.grad().defined());
}

TEST_F(Gradients, AFunctionMayReturnItsInputButNotAWrongGradient) {
  const Tensor x = ones({2}).requires_grad_();
  const auto backward_by = [&](const std::function<Tensors(const Tensor&)>& rule) {
    const autograd::Function reversal{
        .name = "reversal",
        .forward = [](Context&, const Tensors& in) { return in; },
        .backward = [&](const Context&, const Tensors& g) { return rule(g[0]); }};
    (reversal({x})[0] * 3 + x).sum().backward();
  };
  backward_by([](const Tensor& g) { return Tensors{-g}; });
  EXPECT_THAT(floats(x.grad()), Each(-2));
  EXPECT_THAT([&] { backward_by([](const Tensor&) { return Tensors(); }); },
              ThrowsMessage<Error>(HasSubstr("reversal: backward gave 0")));
  EXPECT_THAT([&] { backward_by([](const Tensor& g) { return Tensors{g[0]}; }); },
              ThrowsMessage<Error>(HasSubstr("has the shape []")));
}

TEST_F(Gradients, CheckpointsSaveMemoryInOneGraphAndChangeNoGradient) {
  const auto run = [](bool checkpoints) {
    manual_seed(1);
    const nn::Linear layer(32, 32);
    const Tensor x = randn({512, 32});
    const auto block = [&](const Tensors& in) {
      Tensor y = in[0];
      for (int i = 0; i < 6; ++i) y = dropout(layer(y).tanh(), 0.1);
      return Tensors{y};
    };
    start_counting();
    const int64_t before = memory_allocated();
    {
      Tensors y = {x};
      for (int i = 0; i < 6; ++i) y = checkpoints ? autograd::checkpoint(block, y) : block(y);
      y[0].mean().backward();
    }
    const int64_t workspace = library_workspace();
    synchronize();
    EXPECT_EQ(metrics::graph_count(), 1);
    const int64_t peak = max_memory_allocated() - before - workspace;
    return std::tuple(peak, layer.weight.grad().to_vector<double>(), rand({}).item<float>());
  };
  const auto [full_peak, gradient, next_number] = run(false);
  const auto [peak, same_gradient, same_number] = run(true);
  EXPECT_LT(peak, full_peak / 2);
  EXPECT_TRUE(all_close(same_gradient, gradient));
  EXPECT_THAT(gradient, Not(Each(0)));
  EXPECT_EQ(same_number, next_number);
}

}  // namespace
}  // namespace tarry::test
