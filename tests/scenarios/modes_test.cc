#include <gmock/gmock.h>

#include "tests/inspection.h"

namespace tarry::test {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Optional;
using testing::StartsWith;
using Names = std::vector<std::string>;

class Modes : public FreshSession {
 protected:
  /// The loss, and then the gradient.
  std::vector<float> step() const {
    const Tensor w = weight.detach().requires_grad_();
    Tensor loss = cross_entropy(gelu(linear(x, w)), labels);
    loss.backward();
    loss = cat({loss.detach().view(1), w.grad().flatten()});
    return floats(loss);
  }

  /// `step` under a mode, and all that an observer below autograd saw of it.
  template <typename Guard, typename Argument>
  std::pair<std::vector<float>, Names> step_under(Argument argument) const {
    Names seen;
    const Guard guard(argument);
    const OpObserver observer(ObserverLevel::BelowAutograd, [&](const ObservedOp& op) {
      seen.push_back(
          fmt::format("{} {} {} {}", op.name, op.primitive, op.in_backward, op.outputs[0].dtype()));
    });
    std::vector<float> result = step();
    return {result, seen};
  }

  void SetUp() override { start_counting(); }

  const Tensor x = randn({4, 33});
  const Tensor weight = randn({5, 33}) / 4;
  const Tensor labels = tensor({0, 4, 2, 2});
};

TEST_F(Modes, M1_AWarmCacheChangesNothingThatAModeSeesOrGives) {
  const auto cold_autocast = step_under<AutocastGuard>(kBFloat16);
  set_donation(true);
  const auto cold_precision = step_under<MatmulPrecisionGuard>(MatmulPrecision::High);
  set_donation(true);
  const std::vector<float> plain = step();

  for (int i = 0; i < 3; ++i) {
    EXPECT_EQ(step_under<AutocastGuard>(kBFloat16), cold_autocast);
    EXPECT_EQ(step_under<MatmulPrecisionGuard>(MatmulPrecision::High), cold_precision);
    EXPECT_EQ(step(), plain);
  }
  EXPECT_NE(cold_autocast.first, plain);
  // A library need not use TensorFloat-32 where it may, so only the graph is sure to differ.
  EXPECT_EQ(metrics::graph_count(), current_device().is_cuda() ? 3 : 2);
  EXPECT_THAT(cold_autocast.second, Contains("linear matmul true bfloat16"));
}

TEST_F(Modes, M2_LeavingAModeHitsTheFirstExecutableAgain) {
  const std::vector<float> plain = step();
  const auto expect_plain = [&] {
    const NoCompileGuard no_compile;
    EXPECT_EQ(step(), plain);
  };
  try {
    const AutocastGuard autocast;
    const MatmulPrecisionGuard precision(MatmulPrecision::High);
    const std::vector<float> rounded = step();
    {
      const AutocastGuard off(std::nullopt);
      const MatmulPrecisionGuard highest(MatmulPrecision::Highest);
      expect_plain();
    }
    EXPECT_EQ(step(), rounded);
    const NanFinder finder;
    x.matmul(x);
    FAIL();
  } catch (const Error&) {
    expect_plain();
  }
}

TEST_F(Modes, M3_AnOpAndItsGradientKeepTheModeThatTheyWereRecordedIn) {
  const auto run = [&](const auto& enter, bool ends_inside) {
    const Tensor w = weight.detach().requires_grad_();
    auto guard = enter();
    const Tensor y = linear(x, w);
    if (!ends_inside) guard.reset();
    y.backward(y.detach());
    return floats(cat({y.detach().flatten(), w.grad().flatten()}));
  };
  const auto autocast = [] { return std::make_unique<AutocastGuard>(); };
  const auto precision = [] {
    return std::make_unique<MatmulPrecisionGuard>(MatmulPrecision::High);
  };
  const std::vector<float> plain =
      run([] { return std::make_unique<AutocastGuard>(std::nullopt); }, true);
  EXPECT_EQ(run(autocast, false), run(autocast, true));
  EXPECT_NE(run(autocast, false), plain);

  // A library need not use TensorFloat-32 where it may, so the mode is told by the graph.
  const int64_t graphs = metrics::graph_count();
  const std::vector<float> inside = run(precision, true);
  EXPECT_EQ(metrics::graph_count() - graphs, current_device().is_cuda() ? 1 : 0);
  const NoCompileGuard same_graph;
  EXPECT_EQ(run(precision, false), inside);
}

TEST_F(Modes, AutocastChoosesEachOpsDtypeAndLeavesGradientsInTheParameters) {
  const Tensor w = weight.detach().requires_grad_();
  const AutocastGuard autocast;
  const Tensor y = linear(x, w, zeros(5));
  const Tensor image = x.view({1, 4, 33});
  for (const Tensor& low : {y, x.matmul(w.t()), gelu(y), y + y, conv(image, ones({2, 4, 3})),
                            scaled_dot_product_attention(image, image, image)})
    EXPECT_EQ(low.dtype(), kBFloat16);
  for (const Tensor& high : {softmax(y, 1), layer_norm(y, {5}), y.sum(), y.exp(), y.pow(2),
                             y + ones(5), cross_entropy(y, labels), mse_loss(y, y)})
    EXPECT_EQ(high.dtype(), kFloat32);
  EXPECT_EQ(x.to(kFloat64).matmul(x.to(kFloat64).t()).dtype(), kFloat64);
  y.sum().backward();
  EXPECT_EQ(w.grad().dtype(), kFloat32);
  EXPECT_THROW(AutocastGuard{kInt32}, Error);
}

TEST_F(Modes, ACheckpointIsComputedAgainUnderItsOwnAutocast) {
  const auto gradient = [&](bool checkpointed) {
    const Tensor w = weight.detach().requires_grad_();
    const auto layer = [&](const std::vector<Tensor>& in) {
      return std::vector{linear(in[0], w).tanh()};
    };
    std::optional<AutocastGuard> autocast(std::in_place);
    const Tensor loss = (checkpointed ? autograd::checkpoint(layer, {x}) : layer({x}))[0].sum();
    autocast.reset();
    loss.backward();
    return floats(w.grad());
  };
  EXPECT_EQ(gradient(true), gradient(false));
}

TEST_F(Modes, AnObserverAboveAutogradSeesTheProgramsOpsWithTheirHistories) {
  const Tensor w = weight.detach().requires_grad_();
  Names seen;
  const OpObserver observer(ObserverLevel::AboveAutograd, [&](const ObservedOp& op) {
    seen.push_back(fmt::format("{}({})", op.name, op.inputs.size()));
    EXPECT_TRUE((op.outputs[0] * 2).requires_grad());
  });
  cross_entropy(silu(layer_norm(linear(x, w), {5})).t().t().clone().mul_(2), labels).backward();
  EXPECT_THAT(seen, ElementsAre("linear(2)", "layer_norm(1)", "silu(1)", "clone(1)", "mul_(1)",
                                "cross_entropy(2)"));
}

TEST_F(Modes, AnObserverBelowAutogradSeesPrimitivesOfBothPassesWithNoHistories) {
  const Tensor w = weight.detach().requires_grad_();
  const Tensor start = ones(w.sizes());
  Names seen;
  const OpObserver observer(ObserverLevel::BelowAutograd, [&](const ObservedOp& op) {
    seen.push_back(fmt::format("{}{}: {}", op.name, op.in_backward ? "'" : "", op.primitive));
    EXPECT_FALSE(op.inputs[0].requires_grad() || op.outputs[0].requires_grad());
  });
  w.sin().backward(start);
  EXPECT_THAT(seen, ElementsAre("sin: sin", "sin': cos", "sin': mul", "sin': identity"));
}

TEST_F(Modes, TheNanFinderNamesTheFirstOpToMakeOneAndDoesNotCut) {
  const NanFinder finder;
  const Tensor fine = softmax(x, 1);
  EXPECT_EQ(finder.first(), std::nullopt);
  start_counting();
  const Tensor spoiled = gelu(layer_norm(fine * 0, {33}, {}, {}, /*eps=*/0)).sum().log();
  EXPECT_EQ(metrics::graph_count(), 0);
  EXPECT_THAT(finder.first(),
              Optional(std::string("layer_norm (in mul, of float32[4, 33]) made a NaN")));
}

TEST_F(Modes, TheNanFinderFindsNothingWhereAnOpAvoidsOne) {
  const NanFinder finder;
  const Tensor base = tensor({0.0, 0.0}).requires_grad_();
  base.pow(tensor({0.0, 2.0}).requires_grad_()).sum().backward();
  floor_divide(ones(1), zeros(1));
  EXPECT_EQ(finder.first(), std::nullopt);
}

TEST_F(Modes, AGuardMayEndBeforeOneWithinIt) {
  auto finder = std::make_unique<NanFinder>();
  {
    const AutocastGuard autocast;
    finder.reset();
    EXPECT_EQ(linear(x, weight).dtype(), kBFloat16);
  }
  EXPECT_EQ(linear(x, weight).dtype(), kFloat32);
}

TEST_F(Modes, TheNanFinderLooksIntoBackwardAndOtherStreamsAndAtWhatItIsGiven) {
  {
    const NanFinder finder;
    const StreamGuard aside{Stream()};
    (zeros(2).requires_grad_().sqrt() * 0).sum().backward();
    EXPECT_THAT(finder.first(), Optional(StartsWith("the gradient of sqrt (in div")));
  }
  const NanFinder finder;
  const Tensor y = tensor({1.0, std::nan("")}).exp();
  EXPECT_THAT(finder.first(), Optional(HasSubstr("exp (in exp, of float32[2]) was given a NaN")));
}

}  // namespace
}  // namespace tarry::test
