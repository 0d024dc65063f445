#include <gmock/gmock.h>

#include "tests/closeness.h"
#include "tests/inspection.h"

namespace tarry::test {
namespace {

constexpr int64_t kWidth = 16;
constexpr int64_t kWords = 23;

struct Layer : nn::Module {
  Tensor operator()(const Tensor& x) const {
    const Tensor parts =
        mix(norm(x)).view({x.size(0), x.size(1), 3, 2, -1}).permute({2, 0, 3, 1, 4});
    const Tensor mixed = scaled_dot_product_attention(parts[0], parts[1], parts[2],
                                                      {.dropout_p = 0.1, .is_causal = true});
    const Tensor y = x + out(mixed.transpose(1, 2).flatten(2));
    return y + down(gelu(up(y)));
  }

  nn::LayerNorm norm = register_module("norm", nn::LayerNorm(kWidth));
  nn::Linear mix = register_module("mix", nn::Linear(kWidth, 3 * kWidth));
  nn::Linear out = register_module("out", nn::Linear(kWidth, kWidth));
  nn::Linear up = register_module("up", nn::Linear(kWidth, 2 * kWidth));
  nn::Linear down = register_module("down", nn::Linear(2 * kWidth, kWidth));
};

struct Transformer : nn::Module {
  Tensor loss(const Tensor& ids) const {
    const Tensor features = third(second(first(words(ids.slice(1, 0, -1)))));
    return cross_entropy(linear(features, words.weight).flatten(0, 1), ids.slice(1, 1).flatten());
  }

  nn::Embedding words = register_module("words", nn::Embedding(kWords, kWidth));
  Layer first = register_module("first", Layer());
  Layer second = register_module("second", Layer());
  Layer third = register_module("third", Layer());
};

using Transformers = FreshSession;

TEST_F(Transformers, D2_WeightsMomentsAndGradientsKeepTheirBuffers) {
  const Transformer model;
  optim::AdamW optimizer(model.parameters());
  const Tensor text = randint(kWords, {4, 2, 9});
  start_counting();

  std::vector<std::vector<const std::byte*>> kept;
  std::vector<int64_t> bytes;
  for (int step = 0; step < 4; ++step) {
    std::vector<std::vector<const std::byte*>> gradients(4);
    for (int part = 0; part < 4; ++part) {
      model.loss(text[part]).backward();
      mark_step();
      for (const Tensor& weight : model.parameters())
        gradients[part].push_back(address_of(weight.grad()));
    }
    EXPECT_THAT(gradients, testing::Each(gradients[0]));
    optimizer.step();
    optimizer.zero_grad();
    mark_step();

    kept.emplace_back();
    for (const Tensor& weight : model.parameters()) kept.back().push_back(address_of(weight));
    for (const auto& [name, tensor] : optimizer.state_dict()) {
      if (tensor.dim() > 0) kept.back().push_back(address_of(tensor));
    }
    bytes.push_back(memory_allocated());
  }
  EXPECT_EQ(kept[0].size(), 3 * model.parameters().size());
  EXPECT_THAT(kept, testing::Each(kept[0]));
  EXPECT_THAT(bytes, testing::Each(bytes[0]));
  EXPECT_EQ(counts().copies, 0);
  EXPECT_EQ(metrics::graph_count(), 4);
}

TEST_F(Transformers, AttentionIsOneOpAndItsMemoryIsLinearInTheLength) {
  for (const bool causal : {false, true}) {
    const auto plan = [&](int64_t length) {
      const Tensor x = randn({1, 2, length, 8}).requires_grad_();
      const Tensor mask = ones(length, kBool);
      mark_step();
      scaled_dot_product_attention(x, x, x, {.mask = mask, .dropout_p = 0.1, .is_causal = causal})
          .sum()
          .backward();
      return std::pair(recorded_graph().size(),
                       static_cast<double>(plan_of_recording().arena_bytes()));
    };
    const auto [nodes, bytes] = plan(1024);
    const auto [more_nodes, more_bytes] = plan(4096);
    EXPECT_EQ(more_nodes, nodes);
    EXPECT_LT(more_bytes, 4.2 * bytes);
    EXPECT_LT(more_bytes, 2 * 4096 * 4096 * sizeof(float) / 4.0);
  }
}

TEST_F(Transformers, AttentionDropsWhatDropoutWouldForwardAndBackward) {
  const Tensor x = randn({2, 2, 6, 4});
  const auto run = [&](const auto& attend) {
    const Tensor leaf = x.detach().requires_grad_();
    manual_seed(5);
    const Tensor y = attend(leaf);
    y.square().sum().backward();
    return cat({y.detach(), leaf.grad()}).to_vector<double>();
  };
  EXPECT_TRUE(
      all_close(run([](const Tensor& a) {
                  return scaled_dot_product_attention(a, a, a, {.dropout_p = 0.4});
                }),
                run([](const Tensor& a) {
                  return dropout(softmax(a.matmul(a.transpose(2, 3)) / 2, 3), 0.4).matmul(a);
                })));
}

TEST_F(Transformers, AGradientIsBornInTheLayoutOfATransposedParameter) {
  const Tensor x = randn({4, 3});
  const Tensor start = randn({4, 5});
  const Tensor w = randn({5, 3}).t().requires_grad_();
  start_counting();
  x.matmul(w).backward(start);
  const proto::Executable plan = plan_of_recording();
  ASSERT_EQ(plan.steps_size(), 1);
  EXPECT_TRUE(plan.steps(0).has_call());
  mark_step();
  EXPECT_EQ(w.grad().strides(), w.strides());
  const std::byte* address = address_of(w.grad());
  x.matmul(w).backward(start);
  mark_step();
  EXPECT_EQ(address_of(w.grad()), address);
  EXPECT_TRUE(
      all_close(w.grad().to_vector<double>(), (x.t().matmul(start) * 2).to_vector<double>()));
}

}  // namespace
}  // namespace tarry::test
