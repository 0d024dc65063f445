// The numbers that come from cuDNN, or from its stand-in. These need nothing of the simulator.

#include <limits>

#include <gmock/gmock.h>

#include "graph/flash_attention.h"
#include "runtime/declined_calls.h"
#include "tests/cuda/library_calls.h"

namespace tarry::test {
namespace {

using graph::FlashAttention;
using Tensors = std::vector<Tensor>;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// A 16-bit float's error, a few times over.
double tolerance_of(Dtype dtype) { return dtype == kBFloat16 ? 0.012 : 0.002; }

class Cudnn : public FreshSession {
 protected:
  void SetUp() override {
    if (!has_cudnn()) GTEST_SKIP() << "there is no cuDNN";
  }

  /// Runs what is recorded, and returns its calls of that name. The library must take them all.
  static std::vector<graph::Call> run_calls(std::string_view name) {
    std::vector<graph::Call> calls = calls_of(plan_of_recording(), name);
    synchronize();
    for (const graph::Call& call : calls)
      EXPECT_FALSE(session().device().declined_calls()->contains(call)) << "cuDNN declined";
    return calls;
  }
};

template <typename Case>
class CudnnCases : public Cudnn, public testing::WithParamInterface<Case> {
 protected:
  void SetUp() override {
    if (this->GetParam().is_large && is_simulated()) GTEST_SKIP() << "too large to simulate";
    Cudnn::SetUp();
  }
};

const auto kName = [](const auto& info) { return std::string(info.param.name); };

enum class Mask : uint8_t { kNone, kPadding, kLeftPadding, kRandom, kLowest, kBias, kWideBias };

struct AttentionCase {
  const char* name;
  int64_t samples = 2;
  int64_t heads = 2;
  int64_t shared_heads = heads;
  int64_t queries = 24;
  int64_t keys = queries;
  int64_t depth = 16;
  int64_t width = depth;
  bool causal = false;
  Mask mask = Mask::kNone;
  Dtype dtype = kBFloat16;
  /// Added to every score.
  double shift = 0;
  bool is_large = false;

  friend void PrintTo(const AttentionCase& each, std::ostream* out) { *out << each.name; }
};

Tensor mask_for(const AttentionCase& c) {
  const Tensor positions = arange(c.keys).view({1, 1, 1, -1});
  const Tensor bounds = (arange(c.samples).view({-1, 1, 1, 1}) + 1) * c.keys / (c.samples + 1);
  switch (c.mask) {
    case Mask::kNone:
      return {};
    case Mask::kPadding:
      return positions < bounds;
    case Mask::kLeftPadding:
      return positions >= bounds;
    case Mask::kRandom:
      // Every third query sees nothing.
      return (rand({c.samples, 1, c.queries, c.keys}) < 0.5) &
             (arange(c.queries).view({-1, 1}) % 3 != 0);
    case Mask::kLowest:
      return zeros({c.samples, 1, 1, c.keys})
          .masked_fill(positions >= bounds, std::numeric_limits<float>::lowest());
    case Mask::kBias:
      return randn({1, c.heads, c.queries, c.keys}).to(c.dtype);
    case Mask::kWideBias:
      return randn({c.samples, 1, c.queries, c.keys}).masked_fill(positions == 1, -kInfinity);
  }
  return {};
}

/// Each has its heads inside its positions, as a model's have.
Tensors inputs_for(const AttentionCase& c) {
  const auto random = [&](int64_t heads, int64_t length, int64_t depth) {
    return randn({c.samples, length, heads, depth}).to(c.dtype).transpose(1, 2);
  };
  Tensors inputs = {random(c.heads, c.queries, c.depth), random(c.shared_heads, c.keys, c.depth),
                    random(c.shared_heads, c.keys, c.width), random(c.heads, c.queries, c.width),
                    mask_for(c)};
  if (c.shift != 0) {
    inputs[0].select(3, 0).fill_(1);
    inputs[1].select(3, 0).fill_(c.shift * std::sqrt(c.depth));
  }
  return inputs;
}

/// The output, and the gradients of the query, the key, the value and a learnt bias.
Tensors attend(const AttentionCase& c, const Tensors& inputs, Dtype dtype) {
  Tensors leaves;
  for (size_t i = 0; i < 3; ++i) leaves.push_back(inputs[i].to(dtype).detach().requires_grad_());
  Tensor mask = inputs[4];
  if (c.mask == Mask::kBias || c.mask == Mask::kWideBias)
    leaves.push_back(mask = mask.detach().requires_grad_());
  const Tensor output = scaled_dot_product_attention(leaves[0], leaves[1], leaves[2],
                                                     {.mask = mask, .is_causal = c.causal});
  Tensors results = autograd::grad({output}, leaves, {.grad_outputs = {inputs[3].to(dtype)}});
  results.insert(results.begin(), output.detach());
  return results;
}

using CudnnAttention = CudnnCases<AttentionCase>;

TEST_P(CudnnAttention, MatchesTheExpansionAndRepeats) {
  const AttentionCase& c = GetParam();
  const Tensors inputs = inputs_for(c);
  const Tensors expected = attend(c, inputs, kFloat32);
  synchronize();
  const Tensors first = attend(c, inputs, c.dtype);
  EXPECT_EQ(run_calls(FlashAttention::kName).size(), 2);
  for (size_t i = 0; i < first.size(); ++i) {
    // The shift has no gradient, and its rounding errors are as large as it is.
    const auto compared = [&](const Tensor& x) { return c.shift != 0 ? x.slice(3, 1, 8) : x; };
    EXPECT_LT(relative_error(compared(first[i]), compared(expected[i])), tolerance_of(c.dtype))
        << "result " << i;
  }
  // The later runs are replayed.
  for (int run = 1; run < 4; ++run) {
    const Tensors again = attend(c, inputs, c.dtype);
    mark_step();
    for (size_t i = 0; i < first.size(); ++i)
      EXPECT_EQ(differences(again[i], first[i]), 0) << "result " << i << " of run " << run;
  }
}

// clang-format off
const std::vector<AttentionCase> kAttentionCases = {
    {.name = "plain"},
    {.name = "causal_in_whole_tiles", .samples = 1, .queries = 128, .causal = true},
    {.name = "grouped_float16", .heads = 6, .shared_heads = 2, .causal = true, .dtype = kFloat16},
    {.name = "more_keys", .samples = 3, .heads = 1, .queries = 5, .keys = 37, .depth = 8, .width = 24, .causal = true},
    {.name = "more_queries", .samples = 1, .heads = 1, .queries = 70, .keys = 9, .causal = true},
    {.name = "padded", .samples = 3, .queries = 21, .mask = Mask::kPadding},
    {.name = "causal_and_padded_on_the_left", .causal = true, .mask = Mask::kLeftPadding},
    {.name = "blind_queries", .mask = Mask::kRandom, .dtype = kFloat16},
    {.name = "masked_by_the_lowest_float", .mask = Mask::kLowest},
    {.name = "learnt_bias", .mask = Mask::kBias},
    {.name = "causal_learnt_float32_bias", .samples = 1, .heads = 2, .queries = 131, .depth = 8, .causal = true, .mask = Mask::kWideBias},
    {.name = "scores_far_below_zero", .queries = 64, .mask = Mask::kPadding, .shift = -120},
    {.name = "gpt2", .samples = 16, .heads = 12, .queries = 1024, .depth = 64, .causal = true, .is_large = true},
    {.name = "vit", .samples = 64, .heads = 12, .queries = 197, .depth = 64, .is_large = true},
    {.name = "bert", .samples = 8, .heads = 12, .queries = 509, .depth = 64, .mask = Mask::kPadding, .is_large = true},
    {.name = "t5", .samples = 4, .heads = 8, .queries = 300, .depth = 64, .causal = true, .mask = Mask::kBias, .is_large = true},
    {.name = "llama_in_pieces", .samples = 2, .heads = 32, .shared_heads = 8, .queries = 4096, .depth = 128, .causal = true, .mask = Mask::kLeftPadding, .is_large = true},
    {.name = "gemma", .samples = 2, .heads = 4, .shared_heads = 1, .queries = 777, .depth = 256, .causal = true, .is_large = true},
};
// clang-format on

INSTANTIATE_TEST_SUITE_P(, CudnnAttention, testing::ValuesIn(kAttentionCases), kName);

/// A transformer's layer, from the input of its first matmul to the result of its last.
Tensor layer(const Tensor& x, const Tensor& in, const Tensor& out, bool stacks) {
  const Dims sizes = {x.size(0), x.size(1), -1, 16};
  const Tensor packed = linear(x, in);
  Tensors parts =
      stacks ? packed.view({x.size(0), x.size(1), 3, -1, 16}).permute({2, 0, 3, 1, 4}).unbind(0)
             : packed.split(x.size(2), 2);
  for (Tensor& part : parts) part = stacks ? part : part.view(sizes).transpose(1, 2);
  const Tensor mixed =
      scaled_dot_product_attention(parts[0], parts[1], parts[2], {.is_causal = true});
  return linear(mixed.transpose(1, 2).reshape(x.sizes()), out);
}

TEST_F(Cudnn, NothingIsCopiedBetweenAttentionAndItsMatmuls) {
  for (const bool stacks : {false, true}) {
    const Tensors given = {randn({2, 128, 32}).to(kBFloat16), (randn({96, 32}) / 6).to(kBFloat16),
                           (randn({32, 32}) / 6).to(kBFloat16), randn({2, 128, 32}).to(kBFloat16)};
    const auto gradients = [&](Dtype dtype) {
      Tensors leaves;
      for (size_t i = 0; i < 3; ++i) leaves.push_back(given[i].to(dtype).detach().requires_grad_());
      return autograd::grad({layer(leaves[0], leaves[1], leaves[2], stacks)}, leaves,
                            {.grad_outputs = {given[3].to(dtype)}});
    };
    const Tensors expected = gradients(kFloat32);
    synchronize();
    const Tensors actual = gradients(kBFloat16);
    const proto::Executable plan = plan_of_recording();
    EXPECT_TRUE(std::ranges::all_of(plan.steps(), &proto::Executable::Step::has_call))
        << "stacks: " << stacks << ", kernels: " << plan.kernels_size();
    EXPECT_EQ(run_calls(FlashAttention::kName).size(), 2);
    for (size_t i = 0; i < actual.size(); ++i)
      EXPECT_LT(relative_error(actual[i], expected[i]), tolerance_of(kBFloat16)) << i << stacks;
  }
}

TEST_F(Cudnn, BackwardTakesTheStatisticsOfNoOtherCall) {
  const Tensors inputs = inputs_for({});
  const auto gradient = [&](Dtype dtype) {
    const Tensor x = inputs[0].to(dtype).detach().requires_grad_();
    const Tensor wanted = scaled_dot_product_attention(x, x, x, {.scale = 0.1});
    Tensors results = {scaled_dot_product_attention(x, x, x, {.scale = 0.3}),
                       scaled_dot_product_attention(x, x, x, {.is_causal = true, .scale = 0.1}),
                       scaled_dot_product_attention(x, x, -x, {.scale = 0.1})};
    results.push_back(autograd::grad({wanted}, {x}, {.grad_outputs = {inputs[3].to(dtype)}})[0]);
    mark_step();
    return results.back();
  };
  EXPECT_LT(relative_error(gradient(kBFloat16), gradient(kFloat32)), tolerance_of(kBFloat16));
}

TEST_F(Cudnn, DropoutKeepsItsShareAndDrawsAnewInEachCall) {
  const Tensor zero = zeros({2, 2, 64, 16}, kBFloat16);
  const Tensor identity = (arange(64).view({-1, 1}) == arange(64)).to(kBFloat16);
  const auto kept = [&] {
    const Tensor weights = scaled_dot_product_attention(zero, zero, identity.expand({2, 2, -1, -1}),
                                                        {.dropout_p = 0.25});
    return (weights > 0).to(kFloat32);
  };
  const auto share = [](const Tensor& x) { return x.mean().item<double>(); };
  Tensors masks;
  for (int step = 0; step < 4; ++step) {
    masks.push_back(kept());
    EXPECT_EQ(run_calls(FlashAttention::kName).size(), 1);
  }
  const Tensor last = masks[3].flatten();
  EXPECT_NEAR(share(last), 0.75, 0.02);
  EXPECT_NEAR(share(masks[3][0] * masks[3][1]), 0.75 * 0.75, 0.03);
  for (int64_t shift = 0; shift <= 8; ++shift) {
    const Tensor both = masks[2].flatten().narrow(0, shift, 16000) * last.narrow(0, 0, 16000);
    EXPECT_NEAR(share(both), 0.75 * 0.75, 0.03) << shift;
  }
}

// A second derivative composes the gradient from the weights that an unmasked call keeps.
TEST_F(Cudnn, EveryBackwardPassDropsWhatForwardDid) {
  const Tensors inputs =
      inputs_for({.heads = 4, .shared_heads = 2, .queries = 40, .mask = Mask::kPadding});
  for (const bool cuts : {false, true}) {
    Tensors leaves;
    for (size_t i = 0; i < 3; ++i) leaves.push_back(inputs[i].detach().requires_grad_());
    synchronize();
    const Tensor output = scaled_dot_product_attention(
        leaves[0], leaves[1], leaves[2], {.mask = inputs[4], .dropout_p = 0.4, .is_causal = true});
    if (cuts) mark_step();
    const Tensors fused =
        autograd::grad({output}, leaves, {.grad_outputs = {inputs[3]}, .retain_graph = true});
    EXPECT_EQ(run_calls(FlashAttention::kName).size(), 2);
    const Tensors composed =
        autograd::grad({output}, leaves, {.grad_outputs = {inputs[3]}, .create_graph = true});
    for (size_t i = 0; i < fused.size(); ++i)
      EXPECT_LT(relative_error(fused[i], composed[i]), tolerance_of(kBFloat16)) << i << cuts;
  }
}

// The output is linear in the value, so its square is the value by its gradient if the bits agree.
TEST_F(Cudnn, DropoutInPiecesAgreesBothWays) {
  if (is_simulated()) GTEST_SKIP() << "too large to simulate";
  const Tensor x = randn({1, 1, 4096, 64}).to(kBFloat16).expand({2, 32, -1, -1}).contiguous();
  const Tensor value = x.clone().requires_grad_();
  const Tensor output = scaled_dot_product_attention(x * 0.1, x, value, {.dropout_p = 0.5});
  output.backward(output.detach());
  ASSERT_EQ(FlashAttention::of(run_calls(FlashAttention::kName).at(0)).piece_count(), 4);
  const auto dots = [](const Tensor& a, const Tensor& b) {
    return (a.detach().to(kFloat32) * b.detach().to(kFloat32)).sum({2, 3});
  };
  EXPECT_LT(relative_error(dots(value, value.grad()), dots(output, output)), 0.01);
  EXPECT_GT(relative_error(output[0][16], output[0][0]), 0.1);
  EXPECT_GT(relative_error(output[1][0], output[0][0]), 0.1);
}

struct ConvolutionCase {
  const char* name;
  Dims image;
  Dims weight;
  ConvOptions options;
  Dtype dtype = kBFloat16;
  bool has_bias = false;
  /// Whether the image and the weight have their channels last in memory.
  bool is_last = false;
  bool is_large = false;

  friend void PrintTo(const ConvolutionCase& each, std::ostream* out) { *out << each.name; }
};

Tensor with_channels_last(const Tensor& x) {
  return x.flatten(2).transpose(1, 2).contiguous().transpose(1, 2).view(x.sizes());
}

using CudnnConvolution = CudnnCases<ConvolutionCase>;

// Sums of small whole numbers are exact in float32, so each result is rounded just once.
TEST_P(CudnnConvolution, IsExactInAllThreeParts) {
  const ConvolutionCase& c = GetParam();
  const auto whole = [](const Dims& sizes) { return randint(-2, 3, sizes).to(kFloat32); };
  Tensors given = {whole(c.image), whole(c.weight)};
  if (c.has_bias) given.push_back(whole(c.weight[0]) * 64.5);
  given.push_back(whole(conv(given[0], given[1], {}, c.options).sizes()));

  const auto parts = [&](Device device, Dtype dtype) {
    Tensors leaves;
    for (const Tensor& x : given) {
      const Tensor moved = x.to(c.dtype).to(dtype).to(device);
      const bool is_last = c.is_last && x.dim() > 1;
      leaves.push_back(is_last ? with_channels_last(moved) : moved);
    }
    synchronize();
    const Tensor gradient = leaves.back();
    leaves.pop_back();
    for (Tensor& leaf : leaves) leaf = leaf.detach().requires_grad_();
    const Tensor output = conv(leaves[0], leaves[1], c.has_bias ? leaves[2] : Tensor(), c.options);
    Tensors results =
        autograd::grad({output}, {leaves[0], leaves[1]}, {.grad_outputs = {gradient}});
    results.push_back(output.detach());
    return results;
  };
  const Tensors expected = parts(Device::cpu(), kFloat32);
  for (int run = 0; run < 3; ++run) {
    const Tensors actual = parts(current_device(), c.dtype);
    const std::vector<graph::Call> calls = run_calls("convolution");
    EXPECT_EQ(calls.size(), 3);
    for (const graph::Call& call : calls) EXPECT_EQ(call.results[0].dtype, c.dtype);
    for (size_t i = 0; i < actual.size(); ++i) {
      // The CPU may have used Winograd's method.
      const Tensor exact = ((expected[i] * 2).round() / 2).to(c.dtype).to(current_device());
      EXPECT_EQ(differences(actual[i], exact), 0)
          << "part " << i << " of run " << run << ", off by " << relative_error(actual[i], exact);
    }
  }
}

// clang-format off
const std::vector<ConvolutionCase> kConvolutionCases = {
    {.name = "plain", .image = {2, 8, 7, 6}, .weight = {16, 8, 3, 3}, .options = {.padding = 1}},
    {.name = "channels_last", .image = {2, 8, 7, 6}, .weight = {16, 8, 3, 3}, .options = {.stride = 2}, .is_last = true},
    {.name = "odd_float16", .image = {3, 3, 9, 8}, .weight = {5, 3, 2, 3}, .options = {.stride = {1, 2}, .padding = {3, 0}, .dilation = {2, 1}}, .dtype = kFloat16},
    {.name = "grouped_float32", .image = {2, 6, 5, 5}, .weight = {4, 3, 3, 3}, .options = {.groups = 2}, .dtype = kFloat32},
    {.name = "depthwise_with_a_bias", .image = {2, 8, 9, 9}, .weight = {8, 1, 7, 7}, .options = {.padding = 3, .groups = 8}, .has_bias = true},
    {.name = "with_a_bias", .image = {2, 32, 6, 6}, .weight = {8, 32, 3, 3}, .has_bias = true},
    {.name = "line", .image = {2, 8, 30}, .weight = {8, 8, 5}, .options = {.stride = 3, .padding = 2}, .is_last = true},
    {.name = "volume", .image = {1, 4, 5, 6, 4}, .weight = {8, 4, 3, 2, 3}, .options = {.padding = 1}},
    {.name = "resnet_stem", .image = {32, 3, 224, 224}, .weight = {64, 3, 7, 7}, .options = {.stride = 2, .padding = 3}, .is_large = true},
    {.name = "resnet_window", .image = {64, 128, 56, 56}, .weight = {128, 128, 3, 3}, .options = {.stride = 2, .padding = 1}, .is_last = true, .is_large = true},
    {.name = "resnet_point", .image = {64, 1024, 14, 14}, .weight = {256, 1024, 1, 1}, .is_last = true, .is_large = true},
    {.name = "unet_with_a_bias", .image = {8, 128, 64, 64}, .weight = {128, 128, 3, 3}, .options = {.padding = 1}, .has_bias = true, .is_large = true},
};
// clang-format on

INSTANTIATE_TEST_SUITE_P(, CudnnConvolution, testing::ValuesIn(kConvolutionCases), kName);

TEST_F(Cudnn, AFloat32ConvolutionKeepsEveryDigitAndItsInfinities) {
  constexpr float kFine = 1 + 0x1p-15F;
  const Tensor image = full({2, 32, 12, 12}, kFine);
  const Tensor weight = ones({32, 32, 3, 3});
  EXPECT_THAT(floats(conv(image, weight)), testing::Each(32 * 9 * kFine));
  image[0][0][0][0].fill_(kInfinity);
  const Tensor output = conv(image, weight);
  EXPECT_EQ(differences(output, output), 0);
  EXPECT_EQ((output == kInfinity).sum().item<int64_t>(), 32);
}

}  // namespace
}  // namespace tarry::test
