#include <gmock/gmock.h>

#include "tests/api/assertions.h"

namespace tarry::test {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;
using Tensors = std::vector<Tensor>;

struct Net : nn::Module {
  nn::Embedding words = register_module("words", nn::Embedding(11, 6));
  nn::Linear hidden = register_module("hidden", nn::Linear(6, 6));
  nn::Dropout dropout = register_module("dropout", nn::Dropout(0.3));
  Tensor seen = register_buffer("seen", zeros({6}));
  Tensor unused = register_parameter("unused", ones({2}));

  Tensors forward(const Tensors& inputs) {
    const Tensor x = dropout(hidden(words(inputs[0])).tanh()) * seen.clone().exp();
    seen.add_(x.detach().mean(0));
    return {cross_entropy(matmul(x, words.weight.transpose(0, 1)), inputs[0]), x.argmax(1), x};
  }
};

TEST(Replay, TrainsToTheSameBitsAndCallsForwardOnceForEachKindOfCall) {
  const auto train = [](bool replays, int expected_calls) {
    manual_seed(0);
    Net net;
    int calls = 0;
    std::function<Tensors(const Tensors&)> forward = [&](const Tensors& inputs) {
      ++calls;
      return net.forward(inputs);
    };
    if (replays) forward = nn::Replayed(net, forward);
    optim::AdamW optimizer(net.parameters(), {.lr = 0.1});
    for (int64_t step = 0; step < 8; ++step) {
      net.dropout.train(step < 6);
      forward({randint(11, {4 + step % 2})})[0].backward();
      EXPECT_FALSE(net.unused.grad().defined());
      optimizer.step();
      optimizer.zero_grad();
      mark_step();
    }
    EXPECT_EQ(calls, expected_calls);
    return cat({net.words.weight.flatten(), net.hidden.bias, net.seen}).to_vector<float>();
  };
  EXPECT_EQ(train(true, 4), train(false, 8));
}

TEST(Replay, ChecksTheDataOfEachCall) {
  Net net;
  const nn::Replayed forward(net, [&](const Tensors& inputs) { return net.forward(inputs); });
  forward({tensor<int64_t>({1, 10})});
  EXPECT_THAT([&] { forward({tensor<int64_t>({1, 11})}); }, ThrowsMessage<Error>(HasSubstr("11")));
}

TEST(Replay, GivesAnInputItsGradientAndNoticesThatItHasChanged) {
  const nn::Replayed cube(nn::Module(),
                          [](const Tensors& x) { return Tensors{x[0] * x[0] * x[0]}; });
  const Tensor x = tensor<float>({1, 2, 3, 4}).requires_grad_();
  cube({x.slice(0, 1, 3)})[0].sum().backward();
  EXPECT_THAT(x.grad().to_vector<float>(), testing::ElementsAre(0, 12, 27, 0));
  const Tensor y = x.slice(0, 0, 2) * 2;
  const Tensor z = cube({y})[0];
  y.add_(1);
  EXPECT_THAT([&] { z.sum().backward(); }, ThrowsMessage<Error>(HasSubstr("in place")));
}

TEST(Replay, ACopyOfAnInputKeepsItsValueForBackward) {
  const nn::Replayed scaled(nn::Module(),
                            [](const Tensors& x) { return Tensors{x[0] * x[1].clone()}; });
  const Tensor x = ones({2}).requires_grad_();
  const Tensor scale = tensor({3.F, 4.F});
  const Tensor y = scaled({x, scale})[0];
  scale.zero_();
  y.sum().backward();
  EXPECT_THAT(x.grad().to_vector<float>(), testing::ElementsAre(3, 4));
}

TEST(Replay, FollowsAutocast) {
  const nn::Replayed square(nn::Module(),
                            [](const Tensors& x) { return Tensors{x[0].matmul(x[0])}; });
  const Tensor x = ones({2, 2});
  EXPECT_EQ(square({x})[0].dtype(), kFloat32);
  const AutocastGuard autocast;
  EXPECT_EQ(square({x})[0].dtype(), kBFloat16);
}

TEST(Replay, RefusesWhatItWouldLeaveOutAndLosesNothing) {
  Net net;
  const Tensor other = ones({3}) * 2;
  const std::vector<float> before = net.hidden.bias.to_vector<float>();
  const auto call = [&](const std::function<Tensor(const Tensor&)>& function) {
    nn::Replayed(net, [&](const Tensors& x) { return Tensors{function(x[0])}; })({ones({3})});
  };
  EXPECT_THAT([&] { call([&](const Tensor& x) { return x * other; }); },
              ThrowsMessage<Error>(HasSubstr("neither an input nor the module's")));
  EXPECT_THROW(call([&](const Tensor& x) { return other.add_(x); }), Error);
  EXPECT_THROW(call([&](const Tensor& x) { return x * x.sum().item<float>(); }), Error);
  EXPECT_EQ(net.hidden.bias.to_vector<float>(), before);
  EXPECT_THAT(other.to_vector<float>(), testing::Each(2));
}

}  // namespace
}  // namespace tarry::test
