// Each op of the table against PyTorch's results and the reference interpreter, and its derivatives
// against finite differences.

#include "tests/ops/table.h"

#include <cmath>
#include <fstream>
#include <set>

#include <gmock/gmock.h>
#include <nlohmann/json.hpp>

#include "engine/backends.h"
#include "graph/fail.h"
#include "graph/graph_proto.h"
#include "tests/closeness.h"
#include "tests/inspection.h"
#include "tests/kernels/captured_step.h"
#include "tests/ops/samples.h"
#include "tests/stored_graph.h"

namespace tarry::test {
namespace {

constexpr std::array kOtherDtypes = {kBool, kUInt8, kInt8, kInt16, kInt32, kInt64};

/// PyTorch takes integers or bools in these, and docs/api.md says that Tarry does not.
const std::set<std::string> kFloatsOnly = {
    "conv1d",         "conv2d",         "conv3d",
    "depthwise_conv", "conv_transpose", "dilated_conv_transpose",
    "max_pool",       "avg_pool",       "wide_pools"};

class Op : public testing::TestWithParam<OpCase> {
 protected:
  static Tensors samples(Dtype dtype) { return test::samples(GetParam(), dtype); }
  static Tensor apply(const Tensors& inputs) { return GetParam().function(inputs); }

  static const nlohmann::json& pytorch() {
    static const nlohmann::json all = nlohmann::json::parse(std::ifstream(EXPECTED_RESULTS));
    return all.at(GetParam().name);
  }

  static void expect_summary(const Tensor& result, const nlohmann::json& summary) {
    EXPECT_EQ(graph::info(result.dtype()).name, summary[0].get<std::string>());
    EXPECT_EQ(result.sizes(), Dims(summary[1].get<std::vector<int64_t>>()));
    const std::vector<double> weights = sample(result.sizes(), 7);
    double total = 0;
    double magnitude = 1;
    for (size_t i = 0; const double value : result.to_vector<double>()) {
      const double term = weights[i++] * (std::isfinite(value) ? value : 0);
      total += term;
      magnitude += std::abs(term);
    }
    EXPECT_NEAR(total, summary[2].get<double>(), 1.3e-5 * magnitude);
  }

  static bool is_differentiable() {
    return apply(samples(kFloat64)).dtype() == kFloat64 && GetParam().name != "batch_statistics";
  }
};

TEST_P(Op, GivesPyTorchsResultInFloat64) {
  const Tensor result = apply(samples(kFloat64));
  EXPECT_EQ(result.sizes(), Dims(pytorch()["shape"].get<std::vector<int64_t>>()));
  EXPECT_TRUE(within(result.to_vector<double>(), pytorch()["values"], 1e-12));
}

TEST_P(Op, GivesItInFloat32OnStridedViews) {
  Tensors inputs = samples(kFloat32);
  for (Tensor& input : inputs)
    input = stack({input + 1, input.transpose(0, -1).clone().transpose(0, -1)}, -1).select(-1, 1);
  mark_step();
  EXPECT_TRUE(all_close(apply(inputs).to_vector<double>(), pytorch()["values"]));
}

TEST_P(Op, KeepsAHalfDtypeAndMostOfItsDigits) {
  for (const auto& [dtype, last_place] :
       {std::pair(kFloat16, 0x1p-10), std::pair(kBFloat16, 0x1p-7)}) {
    const Tensors inputs = samples(dtype);
    Tensors widened;
    for (const Tensor& input : inputs) widened.push_back(input.to(kFloat32));
    const Tensor result = apply(inputs);
    const Tensor reference = apply(widened);
    EXPECT_EQ(result.dtype(), reference.dtype() == kFloat32 ? dtype : reference.dtype());
    EXPECT_TRUE(within(result.to_vector<double>(), reference.to_vector<double>(), 2 * last_place));
  }
}

TEST_P(Op, AgreesWithPyTorchOnTheIntegersAndEmptyTensorsThatPyTorchTakes) {
  const bool floats_only = kFloatsOnly.contains(GetParam().name);
  std::map<std::string, Tensors> cases;
  for (const Tensor& x : samples(kFloat64)) {
    cases["empty"].push_back(x.sizes() == GetParam().shapes[0] ? x.slice(0, 0, 0) : x);
    std::vector<int64_t> whole;
    for (const double value : x.to_vector<double>())
      whole.push_back(static_cast<int64_t>(2 * value));
    for (const Dtype dtype : kOtherDtypes)
      cases[fmt::format("{}", dtype)].push_back(tensor(whole, x.sizes(), dtype));
  }
  for (const auto& [name, inputs] : cases) {
    SCOPED_TRACE(name);
    if (pytorch().at(name).is_null()) continue;
    if (floats_only && name != "empty") {
      EXPECT_THROW(apply(inputs), Error);
    } else {
      expect_summary(apply(inputs), pytorch()[name]);
    }
  }
}

TEST_P(Op, MatchesTheInterpreterWithItsGradientAndSurvivesBeingStored) {
  const Tensors inputs = samples(kFloat32);
  for (const Tensor& input : inputs) input.requires_grad_();
  const CapturedStep step = CapturedStep::of([&] {
    const Tensor result = apply(inputs);
    Tensors kept =
        result.requires_grad()
            ? autograd::grad({result}, inputs,
                             {.grad_outputs = {tensor(sample(result.sizes(), 7), result.sizes())}})
            : Tensors();
    kept.push_back(result.detach().clone());
    return kept;
  });
  EXPECT_TRUE(graph::from_proto(test::to_proto(step.graph)) == step.graph);
  static lowering::Compiler compiler(engine::backend_for(session().device().target()));
  EXPECT_TRUE(step.agrees_with_interpreter(step.run(session().device(), compiler, {})));
}

TEST_P(Op, HasTheDerivativesOfItsFiniteDifferences) {
  const Tensors inputs = samples(kFloat64);
  for (const Tensor& input : inputs) input.requires_grad_();
  ASSERT_EQ(apply(inputs).requires_grad(), is_differentiable());
  if (!is_differentiable()) return;
  EXPECT_TRUE(has_right_gradient(GetParam()));
  EXPECT_TRUE(has_right_second_derivative(GetParam()));
}

INSTANTIATE_TEST_SUITE_P(, Op, testing::ValuesIn(op_table()),
                         [](const auto& info) { return info.param.name; });

TEST(GradientCheck, A8_LooksThroughAnInvariantAndStillCatchesAWrongRule) {
  const OpCase right = *std::ranges::find(op_table(), "sort_with_ties", &OpCase::name);
  EXPECT_TRUE(has_right_gradient(right));

  OpCase order_matters = right;
  order_matters.invariant = OpCase().invariant;
  EXPECT_FALSE(has_right_gradient(order_matters));

  OpCase wrong = right;
  wrong.function = [&](const Tensors& x) {
    return autograd::Function{
        .name = "sort_that_does_not_unsort",
        .forward = [&](autograd::Context&,
                       const Tensors& in) { return Tensors{right.function(in)}; },
        .backward = [](const autograd::Context&, const Tensors& g) { return g; }}(x)[0];
  };
  EXPECT_FALSE(has_right_gradient(wrong));
}

}  // namespace
}  // namespace tarry::test
