#include "lazy/ops/formula.h"

#include <gmock/gmock.h>

#include "tests/inspection.h"

namespace tarry::test {
namespace {

using lazy::evaluate;
using lazy::Literal;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

using Formulas = FreshSession;

constexpr auto kMixed = [](const auto& x, const auto& y) {
  return (-(x * y + 0.25).tanh() / (y.exp() + Literal(1)).sqrt()).erf() - x;
};

/// Whether a formula of these is recorded on terms.
bool takes_terms(const Tensor& a, const Tensor& b) {
  bool took = false;
  evaluate(
      "test", [&]<typename T>(const T&, const T&) { took = std::same_as<T, lazy::Term>; }, a, b);
  return took;
}

TEST_F(Formulas, RecordTheGraphThatTheirOpsWould) {
  const Tensor base = randn({5, 6});
  const Tensor x = base.t().slice(0, 1, 4);
  const Tensor y = randn({5});
  start_counting();
  ASSERT_TRUE(takes_terms(x, y));

  Tensor result = kMixed(x, y);
  const graph::Graph by_ops = recorded_graph();
  const std::vector<float> expected = floats(result);
  result = evaluate("test", kMixed, x, y);
  EXPECT_TRUE(recorded_graph() == by_ops);
  EXPECT_EQ(floats(result), expected);
}

TEST_F(Formulas, TakeMeansOverAnyAxesAndGiveSeveralResults) {
  const Tensor x = randn({2, 3, 4, 5}).to(kFloat64);
  for (const Dims& axes : {Dims(), Dims(-1), Dims{0, 2, 3}, Dims{0, 1, 3}}) {
    const auto centering = [&](const auto& of) {
      using lazy::mean_over;
      const auto mean = mean_over(of, axes);
      return std::array{mean, of - mean};
    };
    const std::array results = evaluate("test", centering, x);
    const std::array expected = centering(x);
    for (size_t i = 0; i < results.size(); ++i) {
      EXPECT_EQ(results[i].sizes(), expected[i].sizes()) << axes;
      EXPECT_EQ(results[i].to_vector<double>(), expected[i].to_vector<double>()) << axes;
    }
  }
}

TEST_F(Formulas, WriteThroughViewsAndSeeTheirOwnWrites) {
  const Tensor base = arange(6).to(kFloat32).view({2, 3});
  const auto update = [](const auto& column, const auto& row) {
    column.add_(column * 9.0 + 1.0);
    row.sub_(row * 3.0);
  };
  evaluate("test", update, base.select(1, 1), base.select(0, 1));
  EXPECT_THAT(floats(base), ElementsAre(0, 11, 2, -6, -82, -10));
}

TEST_F(Formulas, SpoilWhatAutogradSavedWhenTheyWrite) {
  const Tensor factor = ones({2});
  const Tensor loss = (ones({2}).requires_grad_() * factor).sum();
  evaluate("test", [](const auto& x) { x.add_(x); }, factor);
  EXPECT_THAT([&] { loss.backward(); }, ThrowsMessage<Error>(HasSubstr("changed in place")));
}

TEST_F(Formulas, RefuseWhatTheirOpsWouldAndLetTheSessionGo) {
  const auto assign = [](const auto& target, const auto& source) { target.copy_(source); };
  EXPECT_THAT([&] { evaluate("test", assign, ones({1}).expand({3}), ones({3})); },
              ThrowsMessage<Error>(HasSubstr("test: cannot write through an expanded view")));
  EXPECT_THAT([&] { evaluate("test", assign, ones({3}), ones({2, 3})); },
              ThrowsMessage<Error>(HasSubstr("does not broadcast")));
  EXPECT_THROW(evaluate("test", kMixed, ones({2}), ones({3})), Error);
  EXPECT_THAT(floats(ones({2}) * 2), ElementsAre(2, 2));
}

TEST_F(Formulas, RunOnTensorsWhereEachOpMatters) {
  const Tensor x = ones({2});
  const Tensor tracked = ones({2}).requires_grad_();
  EXPECT_FALSE(takes_terms(x, x.to(kFloat64)));
  EXPECT_FALSE(takes_terms(x.to(kBFloat16), x.to(kBFloat16)));
  EXPECT_FALSE(takes_terms(x, ones({0, 2})));
  EXPECT_FALSE(takes_terms(x, tracked));
  {
    const NoGradGuard no_grad;
    EXPECT_TRUE(takes_terms(x, tracked));
  }
  std::vector<std::string> seen;
  const OpObserver observer(ObserverLevel::AboveAutograd,
                            [&](const ObservedOp& op) { seen.emplace_back(op.name); });
  evaluate("test", [](const auto& a) { return a * a + a; }, x);
  EXPECT_THAT(seen, ElementsAre("mul", "add"));
}

}  // namespace
}  // namespace tarry::test
