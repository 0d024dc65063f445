// Errors that depend on a tensor's values.

#include <cstdint>
#include <cstdlib>
#include <future>
#include <limits>
#include <string>

#include <gmock/gmock.h>

#include "tests/api/assertions.h"

namespace tarry::test {
namespace {

using Floats = std::vector<float>;

/// The same values, of which the host knows nothing.
Tensor computed(const Tensor& x) { return x + (rand({}) * 0).to(kInt64); }

std::vector<Floats> values_of(const TensorMap& tensors) {
  std::vector<Floats> values;
  for (const auto& [name, tensor] : tensors) values.push_back(tensor.to_vector<float>());
  return values;
}

/// The parameter is out of range for an axis of size three, even counted from its end.
class BadIndex : public testing::TestWithParam<int64_t> {
 protected:
  using Op = std::function<Tensor(const Tensor& index)>;

  void TearDown() override { EXPECT_NO_THROW(synchronize()); }

  std::vector<std::pair<std::string, Op>> ops() const {
    const Tensor rows = x.expand({3, 3});
    return {
        {"gather", [=, this](const Tensor& i) { return x.gather(0, i); }},
        {"index_select", [=](const Tensor& i) { return rows.index_select(1, i); }},
        {"embedding", [=](const Tensor& i) { return embedding(rows, i); }},
        {"scatter", [=, this](const Tensor& i) { return x.scatter(0, i, x); }},
        {"scatter_add", [=, this](const Tensor& i) { return x.scatter_add(0, i, x); }},
        {"index_add_", [=, this](const Tensor& i) { return x.clone().index_add_(0, i, x) * 1; }},
        {"index", [=](const Tensor& i) { return rows.index({tensor({0}), i}); }},
        {"index_put_", [=, this](const Tensor& i) { return x.clone().index_put_({i}, x) * 1; }},
        {"cross_entropy", [=](const Tensor& i) { return cross_entropy(rows, i); }},
        {"nll_loss", [=](const Tensor& i) { return nll_loss(rows, i); }},
    };
  }

  const Tensor x = tensor({1.0, 2.0, 3.0});
  const Tensor index = tensor<int64_t>({2, GetParam(), 0});
  const std::string named = "index " + std::to_string(GetParam());
};

TEST_P(BadIndex, FromTheHostIsRefusedAtTheCallWithNoGraph) {
  synchronize();
  metrics::clear();
  const Tensor shifted = pad(index, {1, 0}, 1).slice(0, 1, 4).contiguous();
  for (const auto& [name, op] : ops()) {
    EXPECT_REFUSED(op(index), name, named, "size 3");
    EXPECT_REFUSED(op(shifted), name, named, "size 3");
  }
  EXPECT_EQ(metrics::graph_count(), 0);
}

TEST_P(BadIndex, ThatWasComputedFailsEveryReadOfWhatDependsOnIt) {
  for (const auto& [name, op] : ops()) {
    const Tensor y = op(computed(index));
    const Tensor joined = cat({x, y.flatten()});
    EXPECT_TRUE(holds_list(x * 2, {2, 4, 6}));
    const Tensor later = y + 1;
    for (const Tensor& each : {later, y, joined, y})
      EXPECT_REFUSED(each.to_vector<float>(), name, named, "size 3", "bad_data_test.cc:");
  }
}

TEST_P(BadIndex, LeavesTheTargetOfAWriteAsItWas) {
  const Tensor places = computed(index);
  const Tensor rows = zeros({3, 3});
  rows[0].add_(x);
  rows[1].index_add_(0, places, x);
  EXPECT_REFUSED(rows.to_vector<float>(), "index_add_", named);
  EXPECT_TRUE(holds(rows, {{3, 3}, {1, 2, 3, 0, 0, 0, 0, 0, 0}}));
}

TEST_P(BadIndex, IsReportedOnceBySynchronizeEvenIfItsResultIsGone) {
  x.gather(0, computed(index));
  EXPECT_NO_THROW(mark_step());
  EXPECT_REFUSED(synchronize(), "gather", named);
  EXPECT_TRUE(holds_list(x.gather(0, computed(tensor({2, 1, 0}))), {3, 2, 1}));
}

// 2^32 + 1 is in range if only its low half is looked at.
INSTANTIATE_TEST_SUITE_P(, BadIndex,
                         testing::Values(3, -4, (int64_t{1} << 32) + 1,
                                         std::numeric_limits<int64_t>::min()));

TEST(BadData, AResultThatIsMadeInPartsIsNeverReadUnfinished) {
  const Tensor x = tensor({1.0, 2.0});
  const std::function<Tensor(const Tensor&)> ops[] = {
      [&](const Tensor& y) { return cat({x, y}); },
      [](const Tensor& y) { return pad(y, {1, 1}); },
  };
  for (const auto& op : ops) {
    const Tensor y = x.gather(0, computed(tensor({2, 0})));
    mark_step();
    const Tensor result = op(y);
    for (int read = 0; read < 2; ++read)
      EXPECT_REFUSED(result.to_vector<float>(), "gather", "index 2");
  }
}

TEST(BadData, AnIgnoredLabelIsNoIndex) {
  const Tensor labels = tensor({-100, 1});
  for (const Tensor& each : {labels, computed(labels)})
    EXPECT_TRUE(holds(nll_loss(ones({2, 2}), each), {{}, {-1}}));
}

TEST(BadData, OnlyThePartOfAnUploadThatIsUsedIsChecked) {
  const Tensor fields = tensor<int64_t>({1, 900, 0, 700}, {2, 2});
  const Tensor table = tensor({5.0, 6.0});
  EXPECT_TRUE(holds_list(table.index_select(0, fields.select(1, 0)), {6, 5}));
  EXPECT_REFUSED(table.index_select(0, fields.select(1, 1)), "index_select", "index 900");
}

TEST(BadData, AnIntegerIsNotDividedByZero) {
  const Tensor a = tensor({7, 8});
  const Tensor b = tensor({2, 0});
  EXPECT_REFUSED(floor_divide(a, 0), "floor_divide", "divided by zero");
  EXPECT_REFUSED(a % b, "remainder", "divided by zero");
  EXPECT_REFUSED(fmod(a, computed(b)).to_vector<int64_t>(), "fmod", "divided by zero");
  EXPECT_TRUE(holds_list(floor_divide(a, computed(b) + 1), {2, 8}, kInt64));
}

TEST(BadData, AProbabilityLiesBetweenZeroAndOne) {
  const Tensor p = tensor({0.5, 0.75});
  EXPECT_REFUSED(binary_cross_entropy(p, tensor({0.0, 2.0})), "binary_cross_entropy", "between");
  EXPECT_REFUSED(binary_cross_entropy(p * 2, p).item<float>(), "binary_cross_entropy", "between");
  EXPECT_REFUSED(binary_cross_entropy(p * kNaN, p).item<float>(), "binary_cross_entropy",
                 "between");
}

struct Classifier : nn::Module {
  nn::Linear hidden = register_module("hidden", nn::Linear(2, 4));
  nn::Linear last = register_module("last", nn::Linear(4, 3));
};

/// The parameter says whether each step is cut.
using BadStep = testing::TestWithParam<bool>;

TEST_P(BadStep, AndThoseAfterItLeaveTheWeightsAndTheOptimizerAsTheyWere) {
  const auto train = [](int bad_step) {
    manual_seed(0);
    Classifier model;
    optim::AdamW optimizer(model.parameters(), {.lr = 0.1});
    const Tensor x = randn({3, 2});
    const auto step = [&](int64_t label) {
      optimizer.zero_grad();
      const Tensor loss = cross_entropy(model.last(model.hidden(x).tanh()),
                                        computed(tensor<int64_t>({0, label, 2})));
      loss.backward();
      optimizer.step();
      if (GetParam()) mark_step();
      return loss;
    };
    for (int i = 0; i < 2; ++i) {
      if (i == bad_step) {
        step(3);
        step(1);
        EXPECT_REFUSED(step(1).item<float>(), "cross_entropy", "index 3");
      }
      step(1);
    }
    synchronize();
    return std::pair(values_of(model.state_dict()), values_of(optimizer.state_dict()));
  };
  const auto expected = train(-1);
  EXPECT_EQ(train(0), expected);
  EXPECT_EQ(train(1), expected);
}

INSTANTIATE_TEST_SUITE_P(, BadStep, testing::Bool());

TEST(BadData, GradientsThatWereAccumulatedBeforeItStay) {
  const Tensor w = tensor({1.0, 2.0}).requires_grad_();
  const Tensor unrelated = tensor({1.0}).requires_grad_();
  const auto accumulate = [&](int64_t index) {
    (w.gather(0, computed(tensor({index}))) + unrelated).sum().backward();
  };
  accumulate(1);
  accumulate(2);
  EXPECT_REFUSED(unrelated.grad().item<float>(), "gather", "index 2");
  accumulate(0);
  EXPECT_TRUE(holds_list(w.grad(), {1, 1}));
  EXPECT_TRUE(holds_list(unrelated.grad(), {2}));
}

TEST(BadData, IsReportedOnceForOneMistakeAndOnceForEachOther) {
  const Tensor index = computed(tensor({9}));
  const Tensor both = ones(5).gather(0, index) + ones(6).gather(0, index);
  const Tensor other = tensor({1.0});
  other.add_(ones(5).gather(0, computed(tensor({9}))));
  EXPECT_REFUSED(both.item<float>(), "gather", "index 9");
  EXPECT_REFUSED(other.item<float>(), "gather", "index 9");
  EXPECT_NO_THROW(synchronize());
  EXPECT_EQ(other.item<float>(), 1);
}

TEST(BadData, OfAnotherThreadIsNotThisOnes) {
  const Tensor table = tensor({1.0, 2.0});
  const Tensor picked =
      std::async(std::launch::async, [&] { return table.gather(0, computed(tensor({7}))); }).get();
  EXPECT_TRUE(holds_list(table * 2, {2, 4}));
  EXPECT_NO_THROW(synchronize());
  EXPECT_REFUSED(picked.item<float>(), "gather", "index 7");
}

TEST(BadData, ThatNobodyReadsFailsTheProcess) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto never_read = [] {
    tensor({1.0}).gather(0, computed(tensor({7})));
    mark_step();
    std::exit(0);
  };
  EXPECT_EXIT(never_read(), testing::ExitedWithCode(1), "never raised.*gather: index 7");
}

}  // namespace
}  // namespace tarry::test
