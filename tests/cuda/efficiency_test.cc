// What kernels move and how many there are, as the simulator counts them.

#include <functional>

#include "tests/cuda/simulated.h"

namespace tarry::test {
namespace {

using testing::Each;

constexpr int64_t kSectorBytes = 32;

struct Pattern {
  const char* name;
  Dims shape;
  Tensor (*compute)(const Tensor& x);
};

std::ostream& operator<<(std::ostream& out, const Pattern& pattern) { return out << pattern.name; }

class Traffic : public Simulated, public testing::WithParamInterface<Pattern> {};

TEST_P(Traffic, IsWithinATenthOfReadingAndWritingOnce) {
  const Tensor x = ones(GetParam().shape);
  Tensor y;
  const simulator::Counters moved = counted([&] {
    y = GetParam().compute(x);
    synchronize();
  });
  const double least = static_cast<double>((x.numel() + y.numel()) * sizeof(float)) / kSectorBytes;
  const double ratio = static_cast<double>(moved.loads.sectors + moved.stores.sectors) / least;
  RecordProperty("sectors_over_least", std::to_string(ratio));
  EXPECT_GE(ratio, 1);
  EXPECT_LE(ratio, 1.1);
}

INSTANTIATE_TEST_SUITE_P(
    , Traffic,
    testing::Values(
        Pattern{"elementwise", {1 << 22}, [](const Tensor& x) { return gelu(x); }},
        Pattern{"odd_elementwise", {(1 << 22) + 1}, [](const Tensor& x) { return x.relu(); }},
        Pattern{"row_sums", {4096, 1024}, [](const Tensor& x) { return x.sum(1); }},
        Pattern{"short_row_sums", {65536, 64}, [](const Tensor& x) { return x.sum(1); }},
        Pattern{"column_sums", {4096, 1024}, [](const Tensor& x) { return x.sum(0); }},
        Pattern{"transposed_sums", {4096, 1024}, [](const Tensor& x) { return x.t().sum(1); }},
        Pattern{"whole_sum", {1 << 22}, [](const Tensor& x) { return x.sum(); }},
        Pattern{"softmax", {1024, 4096}, [](const Tensor& x) { return softmax(x, 1); }},
        Pattern{"long_softmax", {128, 50260}, [](const Tensor& x) { return softmax(x, 1); }},
        Pattern{"longer_logsumexp", {128, 128'256}, [](const Tensor& x) { return x.logsumexp(1); }},
        Pattern{"layer_norm", {6144, 768}, [](const Tensor& x) { return layer_norm(x, {768}); }},
        Pattern{"transpose", {2048, 2048}, [](const Tensor& x) { return x.t().clone(); }},
        Pattern{"batched_transpose",
                {40, 200, 520},
                [](const Tensor& x) { return x.transpose(1, 2).relu(); }}),
    testing::PrintToStringParamName());

using Launches = Simulated;

TEST_F(Launches, AThousandTensorsAreUpdatedInAFew) {
  std::vector<Tensor> weights;
  for (int64_t i = 0; i < 1000; ++i) {
    weights.push_back(ones({1 + i * 37 % 1500}).requires_grad_());
    (weights.back() * (i % 2 == 0 ? 1 : -1)).sum().backward();
  }
  optim::AdamW optimizer(weights, {.lr = 0.25, .eps = 0, .weight_decay = 0});
  for (int step = 0; step < 2; ++step) {
    const simulator::Counters calls = counted([&] {
      optimizer.step();
      mark_step();
    });
    EXPECT_EQ(calls.uploads, 1);
    EXPECT_GE(calls.launches, 1);
    EXPECT_LE(calls.launches, 4);
  }
  for (size_t i = 0; i < weights.size(); ++i) {
    ASSERT_THAT(floats(weights[i]), Each(testing::FloatNear(i % 2 == 0 ? 0.5 : 1.5, 1e-5)));
  }
}

int64_t most_pieces(const Tensor& pending) {
  int64_t most = 0;
  const proto::Executable plan = plan_of_recording();
  for (const auto& step : plan.steps()) most = std::max(most, step.launch().pieces());
  return most;
}

TEST_F(Launches, LongReductionsAndScattersSpreadOverTheChip) {
  const Tensor x = ones({1 << 16, 64});
  const Tensor rows = tensor({3}).expand({1 << 16});
  mark_step();
  constexpr int64_t kProcessors = 132;
  EXPECT_GE(most_pieces(x.sum()), kProcessors);
  EXPECT_GE(most_pieces(x.sum(0)), kProcessors);
  EXPECT_GE(most_pieces(zeros({1000, 64}).index_add_(0, rows, x)), kProcessors);
  EXPECT_GE(most_pieces(zeros({256}).scatter_add(0, rows, x.select(1, 0))), kProcessors);
  EXPECT_GE(most_pieces(x.flatten().cumsum(0)), kProcessors);
  EXPECT_GE(most_pieces(x.cumsum(0)), kProcessors);
  EXPECT_GE(most_pieces(x.flatten().argsort()), kProcessors);
}

/// On a dry device, which takes any size. The operands are made first.
int64_t launches_of(const Dims& shape, const std::function<Tensor(const Tensor&)>& compute) {
  const DeviceGuard guard("dry:h100");
  const Tensor x = rand(shape);
  mark_step();
  const int64_t before = metrics::estimate().launches;
  const Tensor result = compute(x);
  mark_step();
  return metrics::estimate().launches - before;
}

TEST_F(Launches, SortsAndScansTakeAFew) {
  const auto top = [](int64_t k) {
    return [k](const Tensor& x) { return std::get<1>(x.topk(k)); };
  };
  EXPECT_EQ(launches_of({65'536, 8}, top(2)), 1);
  EXPECT_EQ(launches_of({64, 50'257}, top(50)), 2);
  EXPECT_EQ(launches_of({64, 128'256}, top(50)), 3);
  EXPECT_EQ(launches_of({64, 50'257}, [](const Tensor& x) { return x.argsort(); }), 6);
  EXPECT_EQ(launches_of({1 << 22}, [](const Tensor& x) { return x.argsort(); }), 12);

  const auto sums = [](const Tensor& x) { return x.cumsum(0); };
  EXPECT_EQ(launches_of({1024}, sums), 1);
  EXPECT_EQ(launches_of({50'000'000}, sums), 2);
  EXPECT_EQ(launches_of({100'000, 768}, sums), 2);
  EXPECT_EQ(launches_of({4096, 50'257}, [](const Tensor& x) { return x.cumsum(1); }), 1);
}

TEST_F(Launches, OnlyALongScatterSortsItsIndex) {
  const auto scatter = [](const Tensor& x) {
    return x.scatter_add(1, zeros({16'384, 1}, kInt64), ones({16'384, 1}));
  };
  EXPECT_EQ(launches_of({16'384, 768}, scatter), 2) << "a copy, and one fusion";
  const auto gradient = [](const Tensor& x) {
    return zeros({50'257, 768}).index_add_(0, arange(16'384), x);
  };
  EXPECT_EQ(launches_of({16'384, 768}, gradient), 8)
      << "the index, a sort in four, a fill, and two";
}

TEST_F(Launches, AQuestionAboutUploadedIntegersNeedsNone) {
  const Tensor mask = tensor(std::vector<int64_t>{1, 1, 0, 1, 1, 1}, {2, 3});
  const Tensor x = rand({4});
  const simulator::Counters calls = counted([&] {
    const Tensor pending = x.exp();
    EXPECT_FALSE((mask == 1).all().item<bool>());
    EXPECT_TRUE((mask[1] == 1).all().item<bool>());
    EXPECT_TRUE(((mask * 3 - arange(3)).sum(0) == tensor({6, 4, -1})).all().item<bool>());
    EXPECT_FALSE((mask.to(kUInt8) * 200 + mask.to(kUInt8) * 100 > 44).any().item<bool>());
  });
  EXPECT_EQ(calls.launches, 0);
  EXPECT_GT(counted([&] { EXPECT_TRUE((x < 1).all().item<bool>()); }).launches, 0);
}

using Norms = Simulated;

TEST_F(Norms, TheParametersGradientsComeFromTheKernelThatReadsTheRows) {
  constexpr int64_t kRows = 4096;
  constexpr int64_t kColumns = 768;
  const Tensor x = (rand({kRows, kColumns}) * 8).floor();
  const Tensor g = (rand({kRows, kColumns}) * 4).floor();
  std::vector<Tensor> results;
  const simulator::Counters moved = counted([&] {
    results = {g - (g * x).amax(1, /*keepdim=*/true), (g * x).sum(0), g.sum(0)};
    synchronize();
  });
  const double least = 3.0 * kRows * kColumns * sizeof(float) / kSectorBytes;
  EXPECT_LE(static_cast<double>(moved.loads.sectors + moved.stores.sectors), 1.4 * least);
}

TEST_F(Launches, ALongBatchGoesToTheLibraryInParts) {
  const Tensor x = ones({70'000, 2, 2});
  EXPECT_EQ(counted([&] { floats(x.matmul(x)); }).matmul_runs.float32, 3);
}

TEST_F(Launches, StridedAndBatchedOperandsAreNotCopied) {
  const Tensor packed = ones({2, 7, 3, 6, 8});
  Tensor scores;
  const simulator::Counters calls = counted([&] {
    const Tensor queries = packed.select(2, 0).transpose(1, 2);
    const Tensor keys = packed.select(2, 1).permute({0, 2, 3, 1});
    scores = queries.matmul(keys);
    synchronize();
  });
  EXPECT_EQ(calls.matmul_runs.float32, 2);
  EXPECT_EQ(calls.calls_to("cuLaunchKernel") + calls.calls_to("cuMemcpyDtoDAsync"), 0);
  EXPECT_THAT(floats(scores), Each(8));
}

}  // namespace
}  // namespace tarry::test
