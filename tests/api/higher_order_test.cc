#include <gmock/gmock.h>

#include "tests/api/assertions.h"

namespace tarry::test {
namespace {

using autograd::Tensors;

Tensor derivative(const Tensor& y, const Tensor& x) {
  return autograd::grad({y.sum()}, {x}, {.create_graph = true})[0];
}

TEST(Grad, GoesToAnyOrder) {
  const Tensor x = tensor({2.0, -1.0}).requires_grad_();
  EXPECT_TRUE(holds_list(derivative(derivative(derivative(x.pow(5), x), x), x), {240, 60}));
  EXPECT_FALSE(x.grad().defined());
}

TEST(Grad, StopsAtItsInputsAndLeavesTheirHistoryWhole) {
  const Tensor x = tensor({3.0}).requires_grad_();
  const Tensor unused = tensor({1.0}).requires_grad_();
  const Tensor y = x * x;
  const Tensors found = autograd::grad({y * y}, {y, unused});
  EXPECT_TRUE(holds_list(found[0], {18}));
  EXPECT_FALSE(found[0].requires_grad());
  EXPECT_FALSE(found[1].defined());
  y.backward();
  EXPECT_TRUE(holds_list(x.grad(), {6}));
}

TEST(Grad, BackwardCanGiveAGradientAHistory) {
  const Tensor x = tensor({1.0, 2.0}).requires_grad_();
  x.pow(3).sum().backward({}, false, /*create_graph=*/true);
  const Tensor penalty = x.grad().square().sum();
  x.pow(2).sum().backward({}, false, /*create_graph=*/true);
  EXPECT_TRUE(holds_list(autograd::grad({penalty}, {x}, {.retain_graph = true})[0], {36, 288}));
  EXPECT_TRUE(holds_list(derivative(x.grad(), x), {8, 14}));
}

TEST(Grad, PassesTwiceThroughViewsAndWritesInPlace) {
  const Tensor x = tensor({1.0, 2.0, 3.0}).requires_grad_();
  const Tensor y = x.clone();
  y.slice(0, 1).mul_(x.slice(0, 0, 2));
  // x0^2 + (x0 x1)^2 + (x1 x2)^2, twice.
  const Tensor wide = y.expand({2, 3});
  EXPECT_TRUE(holds_list(derivative(derivative(wide * wide, x)[1], x), {16, 40, 48}));
}

TEST(Grad, PassesTwiceThroughAFunctionsSavedInputsAndOutputs) {
  const autograd::Function function{.name = "exp_of_square",
                                    .forward =
                                        [](autograd::Context& context, const Tensors& in) {
                                          const Tensor y = in[0].square().exp();
                                          context.save_for_backward({y, in[0]});
                                          return Tensors{y};
                                        },
                                    .backward =
                                        [](const autograd::Context& context, const Tensors& g) {
                                          const Tensors saved = context.saved();
                                          return Tensors{g[0] * saved[0] * saved[1] * 2};
                                        }};
  const Tensor x = tensor({1.0}).requires_grad_();
  const Tensor y = function({x})[0];
  EXPECT_TRUE(holds_list(derivative(derivative(y, x) + y, x), {8 * std::exp(1.0)}));
}

TEST(Grad, RefusesWhatItCannotDo) {
  const Tensor x = ones(2).requires_grad_();
  const Tensor w = ones(2).requires_grad_();
  EXPECT_REFUSED(autograd::grad({x * 2}, {x}), "grad", "needs a gradient");
  EXPECT_REFUSED(autograd::grad({x.sum()}, {ones(2)}), "grad", "input 0 does not require");
  EXPECT_REFUSED(autograd::grad({x.sum()}, {x, x[0]}), "grad", "input 1 is a view");
  EXPECT_REFUSED(autograd::grad({x.sum()}, {x}, {.grad_outputs = {x, x}}), "grad",
                 "2 gradients for 1");
  const Tensor y =
      autograd::checkpoint([&](const Tensors& in) { return Tensors{in[0] * w}; }, {x})[0];
  EXPECT_REFUSED(autograd::grad({(y + w).sum()}, {w}), "grad", "checkpoint");
  EXPECT_REFUSED(y.sum().backward({}, false, true), "checkpoint", "second derivative");
}

}  // namespace
}  // namespace tarry::test
