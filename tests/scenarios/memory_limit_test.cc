#include <random>
#include <regex>

#include <gmock/gmock.h>

#include "tests/inspection.h"
#include "tests/scenarios/library_workspace.h"

namespace tarry::test {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;
using Values = std::vector<std::vector<float>>;

class MemoryLimit : public FreshSession {
 protected:
  ~MemoryLimit() override { set_memory_limit(std::nullopt); }
};

/// Residual layers of several kinds, chosen by a seed. Its activations dwarf its weights.
class Net {
 public:
  explicit Net(unsigned seed, int layers = 16) : seed_(seed) {
    manual_seed(seed);
    for (int i = 0; i < layers; ++i)
      weights_.push_back((randn({kWidth, kWidth}) / 6).requires_grad_());
    mark_step();
  }

  /// `midway` sees the activations of each layer.
  Tensor loss(const std::function<void(int, const Tensor&)>& midway = {}) {
    std::mt19937 random(seed_);
    Tensor x = batch_;
    for (int layer = 0; const Tensor& weight : weights_) {
      Tensor y = matmul(x, weight);
      switch (random() % 5) {
        case 0:
          y = softmax(y, 1);
          break;
        case 1:
          y = y.tanh() * (rand(y.sizes()) > 0.1);
          break;
        case 2:
          statistics_.mul_(0.9).add_(y.detach().mean(0) * 0.1);
          y = (y - y.mean(0)).tanh();
          break;
        case 3:
          y = y * 2;
          y.slice(1, 0, 4).mul_(0.5);
          y = y.sin();
          break;
        default:
          y = (y.cumsum(1) / 8).sigmoid();
      }
      x = x + y;
      if (midway) midway(layer++, x);
    }
    return (x * x).mean();
  }

  /// The update is in the same graph, and overwrites the weights that recomputing reads.
  void step(const std::function<void(int, const Tensor&)>& midway = {}) {
    loss(midway).backward();
    {
      const NoGradGuard no_grad;
      for (Tensor& weight : weights_) {
        weight.add_(weight.grad() * -0.01);
        weight.grad().mul_(0);
      }
    }
    mark_step();
  }

  Values values() const {
    Values all = {floats(statistics_)};
    for (const Tensor& weight : weights_) all.push_back(floats(weight));
    return all;
  }

 private:
  static constexpr int64_t kWidth = 32;

  unsigned seed_;
  Tensor batch_ = (arange(128 * kWidth).view({128, kWidth}) * 0.37).sin();
  Tensor statistics_ = zeros({kWidth});
  std::vector<Tensor> weights_;
};

struct Outcome {
  Values values;
  /// Beyond what the net holds between steps.
  int64_t peak = 0;
};

/// The first step makes the gradients, and the limit holds for the second.
Outcome train(unsigned seed, std::optional<int64_t> room,
              const std::function<void(int, const Tensor&)>& midway = {}) {
  set_memory_limit(std::nullopt);
  Net net(seed);
  net.step();
  start_counting();
  const int64_t held = memory_allocated();
  if (room) set_memory_limit(held + *room);
  net.step(midway);
  return {.values = net.values(), .peak = max_memory_allocated() - held};
}

/// As the error of a step that has no room says it. That step must lose nothing.
int64_t least_room(unsigned seed) {
  Net net(seed);
  net.step();
  const Values before = net.values();
  const int64_t held = memory_allocated();
  set_memory_limit(held);
  std::string message;
  try {
    net.step();
  } catch (const Error& error) {
    message = error.what();
  }
  set_memory_limit(std::nullopt);
  EXPECT_EQ(Values(before.begin() + 1, before.end()), [&] {
    const Values after = net.values();
    return Values(after.begin() + 1, after.end());
  }());
  std::smatch bytes;
  EXPECT_TRUE(
      std::regex_search(message, bytes, std::regex("least limit that it runs in is ([0-9]+)")))
      << message;
  EXPECT_THAT(message, HasSubstr("temporary"));
  return bytes.empty() ? 0 : std::stoll(bytes[1]) - held;
}

TEST_F(MemoryLimit, AnyLimitFromTheLeastUpIsKeptToTheSameBits) {
  std::mt19937 random(0);
  for (unsigned seed = 0; seed < 3; ++seed) {
    const Outcome free = train(seed, std::nullopt);
    const int64_t least = least_room(seed);
    ASSERT_LT(least, free.peak - 8 * 128 * 32 * 4);
    const auto between = static_cast<int64_t>(random() % (free.peak - least));
    for (const int64_t room : {least, least + between}) {
      const Outcome limited = train(seed, room);
      EXPECT_LE(limited.peak, room) << seed;
      EXPECT_EQ(limited.values, free.values) << seed << " in " << room;
    }
  }
}

TEST_F(MemoryLimit, AStepThatFitsIsNotCompiledAgainAndOneThatDoesNotIsOnce) {
  const Outcome free = train(0, std::nullopt);
  train(0, free.peak);
  EXPECT_EQ(metrics::compile_count(), 0);
  train(0, free.peak - 4 * 128 * 32 * 4);
  EXPECT_EQ(metrics::compile_count(), 1);
  train(0, free.peak - 4 * 128 * 32 * 4);
  EXPECT_EQ(metrics::compile_count(), 0);
  EXPECT_EQ(train(0, std::nullopt).peak, free.peak);
  EXPECT_EQ(metrics::compile_count(), 0);
}

TEST_F(MemoryLimit, AnEmbeddingsGradientIsNeverWholeIfOnlyItsUpdateReadsIt) {
  if (current_device().is_cuda()) GTEST_SKIP() << "it is too large for the simulator";
  constexpr int64_t kWords = 8200;
  constexpr int64_t kWide = 512;
  const auto train = [&](bool is_tied, bool cuts_between) {
    manual_seed(0);
    const Tensor table = randn({kWords, kWide}).requires_grad_();
    const Tensor words = tensor<int64_t>({0, 1087, 1088, 5000, 1088, kWords - 1});
    optim::AdamW optimizer({table}, {.lr = 0.1});
    int64_t room = 0;
    for (int step = 0; step < 2; ++step) {
      synchronize();
      reset_peak_memory_stats();
      const Tensor x = embedding(table, words).tanh();
      (is_tied ? cross_entropy(matmul(x, table.transpose(0, 1)) / 99, words) : x.sum()).backward();
      if (cuts_between) mark_step();
      optimizer.step();
      optimizer.zero_grad();
      mark_step();
      room = max_memory_allocated() - memory_allocated();
    }
    return std::pair(floats(table), room);
  };
  for (const bool is_tied : {false, true}) {
    const auto [whole, most] = train(is_tied, /*cuts_between=*/true);
    const auto [blocked, least] = train(is_tied, /*cuts_between=*/false);
    EXPECT_TRUE(blocked == whole) << is_tied;
    EXPECT_LT(least, most / 3) << is_tied;
  }
}

TEST_F(MemoryLimit, WithNoneTheCpuStillFindsRoomForGradientsThatHoldNoActivation) {
  if (current_device().is_cuda()) GTEST_SKIP() << "a GPU recomputes only under a limit";
  constexpr int kLayers = 12;
  constexpr int64_t kWide = 512;
  const Tensor input = randn({2 * kWide, kWide});
  std::vector<Tensor> weights(kLayers);
  for (Tensor& weight : weights) weight = (randn({kWide, kWide}) / 16).requires_grad_();
  const auto step = [&](bool cuts_between) {
    optim::SGD(weights, {.lr = 0}).zero_grad();
    synchronize();
    reset_peak_memory_stats();
    const int64_t held = memory_allocated();
    Tensor x = input;
    for (const Tensor& weight : weights) x = gelu(matmul(x, weight));
    x = x.sum();
    if (cuts_between) mark_step();
    x.backward();
    mark_step();
    return std::pair(floats(weights[0].grad()), max_memory_allocated() - held);
  };
  const auto [gradient, peak] = step(/*cuts_between=*/false);
  // Each layer keeps two activations for the backward pass, and has a gradient half as large.
  EXPECT_LE(peak, (2 * kLayers + 1) * input.numel() * 4);
  EXPECT_TRUE(gradient == step(/*cuts_between=*/true).first);
}

TEST_F(MemoryLimit, ReadsAndChecksInTheForwardPassDoNotDefeatIt) {
  std::vector<float> seen;
  const auto read = [&](int layer, const Tensor& x) {
    if (layer % 5 == 4) seen.push_back(x.sum().item<float>());
  };
  const auto check = [](int layer, const Tensor& x) {
    if (layer == 14) ones({4}).index_select(0, x.sum().tanh().abs().to(kInt64).view({1}));
  };
  const Outcome free = train(1, std::nullopt);
  const int64_t room = (free.peak + least_room(1)) / 2;
  train(1, std::nullopt, read);
  const std::vector<float> expected = std::exchange(seen, {});
  for (const Outcome& limited : {train(1, room, read), train(1, room, check)}) {
    EXPECT_LE(limited.peak, room);
    for (size_t i = 0; i < free.values.size(); ++i)
      EXPECT_THAT(limited.values[i], testing::Pointwise(testing::FloatNear(1e-5), free.values[i]));
  }
  EXPECT_THAT(seen, testing::Pointwise(testing::FloatNear(1e-2), expected));
}

TEST_F(MemoryLimit, ALoopThatOnlyReadsKeepsNothingOfItsEarlierTurns) {
  Net net(2);
  Tensor loss = net.loss();
  const int64_t held = memory_allocated();
  set_memory_limit(held + int64_t{32} * 128 * 32 * 4 + library_workspace());
  std::vector<int64_t> bytes;
  for (int turn = 0; turn < 12; ++turn) {
    loss = net.loss();
    EXPECT_GT(loss.item<float>(), 0);
    bytes.push_back(memory_allocated() - held);
  }
  EXPECT_LE(bytes.back(), bytes[2] + 1024);
}

TEST_F(MemoryLimit, HoldsForUploadsAndRefusesANegativeNumber) {
  set_memory_limit(memory_allocated() + 1000);
  EXPECT_THAT([] { tensor(std::vector<float>(251), {251}); },
              ThrowsMessage<Error>(HasSubstr(" out of memory.")));
  EXPECT_EQ(floats(tensor(std::vector<float>(250), {250})).size(), 250);
  EXPECT_THAT([] { set_memory_limit(-1); }, ThrowsMessage<Error>(HasSubstr("a number of bytes")));
}

}  // namespace
}  // namespace tarry::test
