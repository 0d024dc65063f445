// The real cuDNN, with a described GPU, must have an engine for each call that the thunks accept.

#include <dlfcn.h>
#include <gtest/gtest.h>

#include "graph/convolution.h"
#include "graph/flash_attention.h"
#include "runtime/cuda/cuda_device.h"
#include "runtime/cuda/cudnn/descriptions.h"
#include "runtime/cuda/cudnn/plan.h"

namespace tarry::runtime::cuda::cudnn {
namespace {

using graph::Call;
using graph::Convolution;
using graph::FlashAttention;
using graph::Layout;

Gpu described(int capability) {
  const bool is_ampere = capability == 80;
  return {.capability = capability,
          .properties = fmt::format(
              R"({{"deviceVer": {}, "multiProcessorCount": {}, "maxSharedMemoryPerBlockOptin": {},
                  "deviceName": "described", "warpSize": 32, "maxSharedMemoryPerBlock": 49152,
                  "reservedSharedMemoryPerBlock": 1024, "maxRegistersPerSM": 65536,
                  "regsPerBlock": 65536, "maxCtasPerSM": 32, "maxThreadsPerBlock": 1024,
                  "maxThreadsPerSM": 2048, "maxBlockSize": [1024, 1024, 64],
                  "maxGridSize": [2147483647, 65535, 65535], "totalGlobalMem": 85029158912,
                  "l2CacheSize": 52428800, "smClockRateKHz": 1980000, "memClockRateKHz": 2619000,
                  "supportCoopLaunch": 1, "pciDeviceId": 0, "isTccDriver": 0, "cudaDeviceId": 0,
                  "driverVer": 13000}})",
              capability * 10, is_ampere ? 108 : 132, is_ampere ? 166912 : 232448)};
}

class Deviceless : public testing::TestWithParam<int> {
 protected:
  void SetUp() override {
    if (version() == 0) GTEST_SKIP() << "there is no cuDNN";
    // Its engines that are compiled at run time look for a driver, and do not call it until then.
    ASSERT_NE(dlopen(TARRY_CUDA_LIBRARIES "/stubs/libcuda.so", RTLD_NOW), nullptr) << dlerror();
  }

  Target target() const { return target_for(fmt::format("sm_{}", GetParam())); }
  bool is_accepted(const Call& call) const { return has_thunk(target(), call); }

  testing::AssertionResult has_engine(const Call& call) const {
    std::string reason;
    if (Plan::find(call, described(GetParam()), reason)) return testing::AssertionSuccess();
    testing::AssertionResult failure = testing::AssertionFailure();
    for (const graph::NamedAttribute& each : call.attributes) failure << each.name << " ";
    for (const auto* buffers : {&call.operands, &call.results}) {
      for (const Call::Buffer& buffer : *buffers)
        failure << fmt::format("{}{} by {} ", buffer.dtype, buffer.layout.sizes,
                               buffer.layout.strides);
    }
    return failure << reason.substr(0, 400);
  }
};

/// [samples, heads, length, depth], with the heads inside the positions.
Layout by_position(const Dims& sizes) {
  return Layout::dense({sizes[0], sizes[2], sizes[1], sizes[3]}).transposed(1, 2);
}

TEST_P(Deviceless, TakesEveryFormOfAttention) {
  struct Shape {
    Dims query;
    int64_t shared_heads;
    int64_t keys;
    int64_t width;
  };
  const std::vector<Shape> shapes = {
      {{16, 12, 1024, 64}, 12, 1024, 64}, {{2, 32, 4097, 128}, 8, 4097, 128},
      {{3, 1, 5, 8}, 1, 37, 24},          {{1, 4, 777, 256}, 1, 2, 256},
      {{8192, 3, 49, 32}, 3, 49, 32},     {{1, 16, 2048, 192}, 16, 2048, 128}};
  int accepted = 0;
  int turn = 0;
  for (const Shape& shape : shapes) {
    for (int bits = 0; bits < 8; ++bits, ++turn) {
      const Dtype dtype = turn % 3 == 0 ? kFloat16 : kBFloat16;
      const Dims& query = shape.query;
      FlashAttention form{.causal = turn % 5 < 2,
                          .backward = (bits & 1) != 0,
                          .biased = (bits & 2) != 0,
                          .scale_bits = std::bit_cast<graph::Word>(0.125),
                          .rate_bits = std::bit_cast<graph::Word>((bits & 4) != 0 ? 0.1 : 0),
                          .query = {dtype, query},
                          .key = {dtype, {query[0], shape.shared_heads, shape.keys, query[3]}},
                          .value = {dtype, {query[0], shape.shared_heads, shape.keys, shape.width}},
                          .bias = {turn % 7 < 3 ? kFloat32 : dtype, {query[0], 1, 1, shape.keys}}};
      form.bias_gradient = form.backward && form.biased && turn % 3 != 1;
      if (form.bias_gradient) form.bias.sizes = form.score_sizes();
      Call call = form.call();
      for (size_t i = 0; i < 3; ++i)
        call.operands[i].layout = by_position(call.operands[i].layout.sizes);
      call.results[0].layout = by_position(call.results[0].layout.sizes);
      if (!is_accepted(call)) continue;
      ++accepted;
      EXPECT_TRUE(has_engine(describe_attention(call)->call));
    }
  }
  EXPECT_GE(accepted, 20);
}

TEST_P(Deviceless, TakesEveryFormOfConvolution) {
  struct Shape {
    Dims image;
    Dims weight;
    int64_t stride;
    int64_t dilation;
  };
  const std::vector<Shape> shapes = {{{256, 3, 224, 224}, {64, 3, 7, 7}, 2, 1},
                                     {{256, 64, 56, 56}, {64, 64, 3, 3}, 1, 1},
                                     {{256, 1024, 14, 14}, {2048, 1024, 1, 1}, 2, 1},
                                     {{64, 96, 56, 56}, {96, 1, 7, 7}, 1, 1},
                                     {{3, 6, 9, 8}, {10, 3, 2, 3}, 1, 2},
                                     {{16, 80, 3000}, {384, 80, 3}, 2, 1},
                                     {{2, 16, 16, 16, 16}, {32, 16, 3, 3, 3}, 1, 1},
                                     {{1, 1, 5, 5}, {1, 1, 5, 5}, 1, 1}};
  int turn = 0;
  for (const Shape& shape : shapes) {
    for (const Dtype dtype : {kBFloat16, kFloat16, kFloat32}) {
      Convolution form{.sizes = {shape.image, shape.weight},
                       .groups = shape.image[1] / shape.weight[1]};
      for (size_t axis = 2; axis < shape.image.size(); ++axis) {
        form.stride.push_back(shape.stride);
        form.padding.push_back(shape.weight[axis] / 2);
        form.dilation.push_back(shape.dilation);
      }
      form.sizes[Convolution::kOutput] = form.output_sizes("test");
      for (const auto part : {Convolution::kImage, Convolution::kWeight, Convolution::kOutput}) {
        form.computed = part;
        const auto buffer = [&](Convolution::Part which) {
          const Dims& sizes = form.sizes[which];
          // Every mixture of orders comes round.
          return Call::Buffer{
              .dtype = dtype,
              .layout = (turn >> which) % 2 == 0 ? channels_last(sizes) : Layout::dense(sizes)};
        };
        Call call{.name = "convolution",
                  .attributes = graph::to_named(form),
                  .operands = {buffer(form.operands()[0]), buffer(form.operands()[1])},
                  .results = {buffer(part)}};
        ++turn;
        ASSERT_TRUE(is_accepted(call));
        EXPECT_TRUE(has_engine(*describe_convolution(call)));
        if (part != Convolution::kOutput || dtype == kFloat32) continue;

        for (Call::Buffer* tensor : {call.operands.data(), &call.operands[1], call.results.data()})
          tensor->layout = channels_last(tensor->layout.sizes);
        call.operands.push_back(Call::Buffer::dense({dtype, shape.weight[0]}));
        ASSERT_TRUE(is_accepted(call));
        EXPECT_TRUE(has_engine(*describe_convolution(call)));
      }
    }
  }
}

// Its engine is compiled already, so this plan builds with no driver.
TEST_P(Deviceless, BuildsAndStoresAConvolutionInTheWorkspaceThatADryDeviceExpects) {
  const Dims image = {256, 64, 56, 56};
  const Dims weight = {64, 64, 3, 3};
  const Convolution form{.stride = {1, 1}, .padding = {1, 1}, .dilation = {1, 1}};
  for (const auto order : {channels_last, Layout::dense}) {
    const Call call{.name = "convolution",
                    .attributes = graph::to_named(form),
                    .operands = {{kBFloat16, order(image)}, {kBFloat16, order(weight)}},
                    .results = {{kBFloat16, order(image)}}};
    std::string reason;
    const auto plan = Plan::find(*describe_convolution(call), described(GetParam()), reason);
    ASSERT_TRUE(plan && plan->build(reason)) << reason;
    EXPECT_NEAR(plan->workspace_bytes(), expected_workspace(target(), call), 1 << 20);
    EXPECT_FALSE(plan->serialize().empty());
  }
}

INSTANTIATE_TEST_SUITE_P(, Deviceless, testing::Values(80, 90, 100, 120),
                         testing::PrintToStringParamName());

TEST(Pieces, CoverEachTensorOnceWithinTheBound) {
  const graph::Type query = {kBFloat16, {2, 32, 4096, 128}};
  const graph::Type key = {kBFloat16, {2, 8, 4096, 128}};
  const FlashAttention form{.backward = true,
                            .biased = true,
                            .query = query,
                            .key = key,
                            .value = key,
                            .bias = {kBFloat16, {2, 1, 1, 4096}}};
  EXPECT_EQ(form.stored_bytes(form.piece()), 512 << 20);
  const Pieces pieces = *describe_attention(form.call());
  EXPECT_EQ(pieces.along_samples, 2);
  EXPECT_EQ(pieces.along_heads, 2);
  for (const auto operand :
       {FlashAttention::kQuery, FlashAttention::kKey, FlashAttention::kStatistics}) {
    const size_t position = form.position_of(operand);
    const int64_t bytes = form.type_of(operand)->bytes();
    EXPECT_EQ(pieces.call.operands[position].type().bytes(), bytes / 4);
    EXPECT_EQ(pieces.places[position].sample_bytes, bytes / 2);
    EXPECT_EQ(pieces.places[position].head_bytes, bytes / 4);
  }
  const Pieces::Place& bias = pieces.places[form.position_of(FlashAttention::kBias)];
  EXPECT_EQ(bias.sample_bytes, 4096 * 2);
  EXPECT_EQ(bias.head_bytes, 0);
}

}  // namespace
}  // namespace tarry::runtime::cuda::cudnn
