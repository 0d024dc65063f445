// The dry device, as a user sees it. The suite runs twice: as the machine is, and with
// NVIDIA's libraries hidden.

#include <cstdlib>
#include <fstream>
#include <functional>
#include <map>

#include <fmt/format.h>
#include <gmock/gmock.h>
#include <nlohmann/json.hpp>
#include <sys/resource.h>
#include <tarry/tarry.h>

#include "tests/scratch_folder.h"

namespace tarry::test {
namespace {

using Json = nlohmann::json;
using testing::AllOf;
using testing::Contains;
using testing::ContainsRegex;
using testing::ElementsAre;
using testing::EndsWith;
using testing::HasSubstr;
using testing::Pair;
using testing::ThrowsMessage;

/// Gives the process a cache of its own, before Tarry reads its settings.
class OwnCache : public testing::Environment {
 public:
  OwnCache() {
    setenv("TARRY_CACHE", "on", /*replace=*/1);
    setenv("TARRY_CACHE_DIR", folder_.path().c_str(), /*replace=*/1);
  }
  /// A listing waits for what is still being written.
  void TearDown() override { Cache().hashes(); }

 private:
  ScratchFolder folder_;
};

const auto* const own_cache = testing::AddGlobalTestEnvironment(new OwnCache());

class Dry : public testing::Test {
 protected:
  /// Of the step that `record` makes, once its operands are ready.
  static metrics::Estimate estimate_of(const std::function<Tensor()>& record) {
    synchronize();
    metrics::clear();
    const Tensor result = record();
    mark_step();
    return metrics::estimate();
  }

  Device card_from(const std::string& text) {
    const std::string file = folder_.path() / fmt::format("Card {}.json", ++cards_);
    std::ofstream(file) << text;
    return "dry:" + file;
  }

  static auto cannot_be_read() {
    return ThrowsMessage<Error>(HasSubstr("the dry device dry:h100"));
  }

 private:
  DeviceGuard guard_{"dry:h100"};
  ScratchFolder folder_;
  int cards_ = 0;
};

TEST_F(Dry, IsNamedForItsCard) {
  const Device device = ones({2}).device();
  EXPECT_EQ(device.str(), "dry:h100");
  EXPECT_EQ(device, Device(" DRY: h100 "));
  EXPECT_NE(device, Device("dry:a100"));
  EXPECT_EQ(std::tuple(device.is_dry(), device.is_cuda(), device.index(), device.card()),
            std::tuple(true, false, -1, "h100"));
  EXPECT_THAT([] { Device("dry"); }, ThrowsMessage<Error>(HasSubstr("dry:h100")));
  EXPECT_THAT([] { DeviceGuard("dry:h1000"); }, ThrowsMessage<Error>(HasSubstr("a100, h100")));
}

TEST_F(Dry, ModelsAKernelByItsBytesAndAMatmulByItsFlops) {
  const Tensor x = rand({8192, 4096}).to(kBFloat16);
  const Tensor w = rand({4096, 1024}).to(kBFloat16);

  const metrics::Estimate kernel = estimate_of([&] { return x.exp(); });
  EXPECT_EQ(kernel.launches, 1);
  EXPECT_EQ(kernel.kernel_bytes, 4 * x.numel());
  EXPECT_DOUBLE_EQ(kernel.seconds, 4.0 * 8192 * 4096 / 2.8e12 + 2e-6);

  const metrics::Estimate matmul = estimate_of([&] { return x.matmul(w); });
  const double flops = 2.0 * 8192 * 4096 * 1024;
  EXPECT_EQ(matmul.kernel_bytes, 0);
  EXPECT_EQ(matmul.library_bytes, 2 * (x.numel() + w.numel() + 8192 * 1024));
  EXPECT_THAT(matmul.flops, ElementsAre(Pair("bfloat16", flops)));
  EXPECT_DOUBLE_EQ(matmul.seconds, flops / 600e12 + 2e-6);
}

TEST_F(Dry, TheEstimateSumsTheStepsSinceTheLastClear) {
  const Tensor x = rand({1024});
  const metrics::Estimate one = estimate_of([&] { return x.exp(); });
  const Tensor again = x.exp();
  mark_step();
  EXPECT_EQ(metrics::estimate().kernel_bytes, 2 * one.kernel_bytes);
  metrics::clear();
  EXPECT_EQ(metrics::estimate().seconds, 0);
}

TEST_F(Dry, PlansSevenBillionWeightsInLittleHostMemory) {
  const int64_t before = memory_allocated();
  std::vector<Tensor> weights(26);
  for (Tensor& weight : weights) weight = randn({16384, 16384}).to(kBFloat16).requires_grad_();
  optim::AdamW optimizer(weights, {.lr = 1e-4});
  Tensor y = randn({1024, 16384}).to(kBFloat16);
  mark_step();
  for (const Tensor& weight : weights) y = y.matmul(weight).relu();
  y.sum().backward();
  optimizer.step();
  synchronize();

  EXPECT_GT(memory_allocated() - before, 55e9);
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  EXPECT_LT(usage.ru_maxrss, 1 << 20) << "kilobytes";
}

TEST_F(Dry, ComputesWhatFollowsFromSmallUploads) {
  const Tensor mask = tensor(std::vector<int64_t>{1, 1, 0, 1, 0, 0}, {2, 3});
  const Tensor lengths = mask.sum(1);
  const Tensor beside = randn({4096, 4096}) * lengths.sum();
  mark_step();
  const Tensor positions = (mask.cumsum(1) + lengths.view({2, 1})) * 10;
  mark_step();

  const int64_t compiles = metrics::compile_count();
  const NoCompileGuard no_compile;
  EXPECT_THAT(positions.to_vector<int64_t>(), ElementsAre(30, 40, 40, 20, 20, 20));
  EXPECT_THAT(lengths.to_vector<int64_t>(), ElementsAre(2, 1));
  EXPECT_EQ(mask[1][0].item<int64_t>(), 1);
  EXPECT_EQ(metrics::compile_count(), compiles);
  EXPECT_THAT([&] { beside[0][0].item<float>(); }, cannot_be_read());
}

TEST_F(Dry, RefusesToReadAnyOtherValue) {
  const Tensor large = tensor(std::vector<float>(1 << 20), {1 << 20});
  EXPECT_THAT([&] { large[0].item<float>(); }, cannot_be_read());
  EXPECT_THAT([] { rand({}).item<float>(); }, cannot_be_read());
  EXPECT_THAT([] { ones({4096, 4096}).sum().item<float>(); }, cannot_be_read());
  EXPECT_THAT([] { rand({2}).to(Device::cpu()); }, cannot_be_read());
  EXPECT_THAT([] { to_dlpack(ones({2})); }, cannot_be_read());

  // The buffer is the same, and its value no longer known.
  const Tensor updated = tensor({1.0, 2.0});
  updated.add_(rand({2}));
  EXPECT_THAT([&] { updated.to_vector<float>(); }, cannot_be_read());
  updated.copy_(ones({2}));
  EXPECT_THAT(updated.to_vector<float>(), ElementsAre(1, 1));
}

TEST_F(Dry, KeepsACountThroughAnyNumberOfSteps) {
  const Tensor count = zeros({}, kInt64);
  for (int step = 1; step <= 1000; ++step) {
    count.add_(step);
    mark_step();
  }
  EXPECT_EQ(count.item<int64_t>(), 500'500);
}

TEST_F(Dry, ChecksOnlyTheValuesThatItKnows) {
  const Tensor table = rand({8, 4});
  const Tensor unknown = table.index_select(0, (rand({4}) * 100).to(kInt64));
  EXPECT_NO_THROW(synchronize());

  const Tensor wrong = table.index_select(0, (tensor({1.0, 3.0}).exp()).to(kInt64));
  EXPECT_THAT([] { synchronize(); }, ThrowsMessage<Error>(HasSubstr("20")));
}

TEST_F(Dry, ReadsACardAsPeopleSaveIt) {
  const DeviceGuard guard(
      card_from("\xEF\xBB\xBF{\r\n  // A slow one.\r\n"
                R"(  "processor": "SM_86", "memory": "1 GiB", )"
                R"("bytes_per_second": 1e9, "launch_seconds": 0,)"
                R"("flops_per_second": {"float32": 1e12}})"
                "\r\n"));
  const Tensor x = rand({1000, 1000});
  EXPECT_DOUBLE_EQ(estimate_of([&] { return x.exp(); }).seconds, 8e-3);
  EXPECT_DOUBLE_EQ(estimate_of([&] { return x.matmul(x); }).seconds, 2e-3);
  EXPECT_THAT(Cache().list(), HasSubstr("sm_86"));
}

TEST_F(Dry, SaysWhatIsWrongWithACard) {
  const std::map<std::string, std::string> complaints = {
      {"", "not JSON"},
      {R"({"processor": )" + std::string(1'000'000, '[') + std::string(1'000'000, ']') + "}",
       "nests"},
      {"\xFF\xFE{", "UTF-8"},
      {"[]", "at least a processor"},
      {R"({"processor": "sm_70"})", "sm_80"},
      {R"({"processor": 90})", "got 90"},
      {R"({"processor": "sm_90", "memroy": 1})", "no \"memroy\""},
      {R"({"processor": "sm_90", "memory": "much"})", "a size such as"},
      {R"({"processor": "sm_90", "bytes_per_second": 3350})", "no unit"},
      {R"({"processor": "sm_90", "memory": 80})", "in bytes"},
      {R"({"processor": "sm_90", "launch_seconds": 2})", "in seconds"},
      {R"({"processor": "sm_90", "flops_per_second": {"bf16": 1}})", "It has bfloat16"},
  };
  for (const auto& [text, complaint] : complaints) {
    EXPECT_THAT([&] { const DeviceGuard guard(card_from(text)); },
                ThrowsMessage<Error>(AllOf(HasSubstr(".json"), HasSubstr(complaint))));
  }
}

TEST_F(Dry, AStepThatWouldNotFitSaysWhatIsAlive) {
  const DeviceGuard guard(card_from(R"({"processor": "sm_90", "memory": "1GB"})"));
  const nn::Linear layer(1024, 1024, {.bias = false});
  // The first needs more than the card has, and the second only more than is left.
  for (const int64_t rows : {100'000, 70'000}) {
    Tensor y = rand({rows, 1024});
    mark_step();
    const int line = __LINE__ + 1;
    for (int i = 0; i < 3; ++i) y = layer(y).tanh();
    y = y.sum();
    y.backward();
    EXPECT_THAT([] { mark_step(); },
                ThrowsMessage<Error>(
                    AllOf(HasSubstr("out of memory"), HasSubstr("at its peak"), HasSubstr("weight"),
                          ContainsRegex(fmt::format(R"(temporary +f32\[{},1024\] +dry_test.cc:{})",
                                                    rows, line)))));
  }
}

TEST_F(Dry, TheCacheBreaksAStepDownByKernelAndLine) {
  const Tensor x = rand({512, 384}).requires_grad_();
  const Tensor w = rand({384, 128});
  const int line = __LINE__ + 2;
  const metrics::Estimate estimate = estimate_of([&] {
    const Tensor y = x.matmul(w);
    (y * y).sum().backward();
    return y.detach();
  });

  std::string hash;
  for (const std::string& each : Cache().hashes()) {
    if (Cache().show(each).find("[512,384] by [384,128]") != std::string::npos) hash = each;
  }
  const Json shown = Json::parse(Cache().show(hash, Format::Json))["estimate"];
  EXPECT_EQ(shown["kernel_bytes"], estimate.kernel_bytes);
  double seconds = 0;
  std::vector<std::string> matmul_lines;
  std::vector<std::string> kernel_lines;
  for (const Json& row : shown["breakdown"]) {
    seconds += row["seconds"].get<double>();
    for (const Json& each : row["lines"])
      (row["flops"] > 0 ? matmul_lines : kernel_lines).push_back(each);
  }
  EXPECT_DOUBLE_EQ(seconds, estimate.seconds);
  const auto at = [](int number, const char* pass) {
    return EndsWith(fmt::format("dry_test.cc:{}{}", number, pass));
  };
  EXPECT_THAT(matmul_lines, testing::UnorderedElementsAre(at(line, ""), at(line, " (backward)")));
  EXPECT_THAT(kernel_lines, Contains(at(line + 1, " (backward)")));
  EXPECT_THAT(Cache().show(hash), AllOf(HasSubstr("on h100, by a model"), HasSubstr("TFLOP/s"),
                                        HasSubstr(fmt::format("at dry_test.cc:{}", line))));
}

TEST_F(Dry, AProfileHasTheModelsTimes) {
  const Tensor x = rand({4096, 4096});
  synchronize();
  const Profile profile;
  const metrics::Estimate estimate = estimate_of([&] { return x.exp(); });
  const Json rows = Json::parse(profile.table(Format::Json))["steps"];
  ASSERT_EQ(rows.size(), 1);
  EXPECT_EQ(rows[0]["bytes"], estimate.kernel_bytes);
  EXPECT_DOUBLE_EQ(rows[0]["seconds"], estimate.seconds);
  EXPECT_THAT(profile.table(), AllOf(HasSubstr("GB/s"), HasSubstr("modelled, not measured")));
}

}  // namespace
}  // namespace tarry::test
