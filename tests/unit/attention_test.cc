#include <algorithm>
#include <random>

#include "tests/oracle/layers.h"
#include "tests/unit/microkernel_fixture.h"

namespace tarry::runtime::cpu {
namespace {

using graph::Attention;
using graph::Type;

class Attentions : public OnEachWidth {
 protected:
  int64_t between(int64_t least, int64_t most) {
    return least + static_cast<int64_t>(random_() % (most - least + 1));
  }

  std::vector<Type> any_types(const Attention& form, Dtype dtype) {
    const int64_t shared = between(1, 2);
    const int64_t heads = shared * between(1, 2);
    const int64_t queries = between(12, 110);
    const int64_t keys = between(2, 110);
    const int64_t depth = between(1, 70);
    const int64_t width = between(1, 70);
    std::vector<Type> types = {{dtype, {1, heads, queries, depth}},
                               {dtype, {1, shared, keys, depth}},
                               {dtype, {1, shared, keys, width}},
                               {.dtype = kFloat32},
                               {.dtype = kFloat32},
                               {.dtype = kInt64},
                               {.dtype = kInt64}};
    if (form.backward) types.push_back({dtype, {1, heads, queries, width}});
    if (between(0, 1) == 0) types.push_back({dtype, {1, heads, queries, keys}});
    return types;
  }

  void expect_near_definition(const Attention& form, const std::vector<Type>& types) {
    graph::Call call{.name = "attention", .attributes = graph::to_named(form)};
    std::vector<Array> arrays;
    std::vector<oracle::Value> operands;
    for (const Type& type : types) {
      Array& array =
          arrays.emplace_back(call.operands.emplace_back(graph::Call::Buffer::dense(type)));
      array.fill(
          [&] { return type.sizes.empty() ? 0.25 : static_cast<double>(between(-64, 64)) / 64; });
      oracle::Value& words = operands.emplace_back();
      for (const double value : array.values()) words.push_back(std::bit_cast<graph::Word>(value));
    }
    for (const Type& type : form.result_types("test", types))
      arrays.emplace_back(call.results.emplace_back(graph::Call::Buffer::dense(type)));
    run(call, arrays);

    const std::vector<oracle::Value> expected = oracle::attend(form, types, operands);
    for (size_t result = 0; result < expected.size(); ++result) {
      const std::vector<double> values = arrays[types.size() + result].values();
      double error = 0;
      double size = 0;
      for (size_t i = 0; i < values.size(); ++i) {
        const auto exact = std::bit_cast<double>(expected[result][i]);
        error += (values[i] - exact) * (values[i] - exact);
        size += exact * exact;
      }
      EXPECT_LE(std::sqrt(error / size), types[0].dtype == kFloat32 ? 1e-5 : 1e-2)
          << fmt::format("result {} for {}{} and {}", result, types[0].dtype, types[0].sizes,
                         types[Attention::kValue].sizes);
    }
  }

  std::mt19937 random_{1};
};

TEST_P(Attentions, FollowTheirDefinitionWithAnySmallShape) {
  for (int i = 0; i < 32; ++i) {
    const Dtype dtype = i % 4 == 0 ? kFloat32 : kBFloat16;
    const Attention form{.causal = between(0, 1) == 0,
                         .drops = between(0, 3) == 0,
                         .backward = between(0, 1) == 0,
                         .precision = graph::Precision::of(dtype, false)};
    expect_near_definition(form, any_types(form, dtype));
  }
}

INSTANTIATE_TEST_SUITE_P(, Attentions, kEveryWidth, testing::PrintToStringParamName());

}  // namespace
}  // namespace tarry::runtime::cpu
