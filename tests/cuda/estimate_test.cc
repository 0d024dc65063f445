// The estimate against what the simulated GPU counts, and a dry device against that GPU.

#include <functional>

#include "benchmarks/trainer.h"
#include "tests/cuda/simulated.h"

namespace tarry::test {
namespace {

class Estimates : public Simulated {
 protected:
  /// Copies are no kernels to the simulator.
  static void expect_sectors_of(const std::function<void()>& action) {
    start_counting();
    const simulator::Counters simulated = counted([&] {
      action();
      synchronize();
    });
    const auto sectors =
        static_cast<double>(simulated.loads.distinct_sectors + simulated.stores.distinct_sectors);
    const double estimated =
        static_cast<double>(metrics::estimate().kernel_bytes) - 2 * metrics::value("CopiedBytes");
    EXPECT_NEAR(estimated / (32 * sectors), 1, 0.1) << estimated << " bytes were estimated";
  }
};

TEST_F(Estimates, CountTheSectorsOfEachKindOfAccess) {
  const Tensor x = rand({256, 512});
  const Tensor rows = arange(64) * 3;
  const Tensor columns = randint(512, {256, 4});
  const std::map<std::string, std::function<Tensor()>> cases = {
      {"dense", [&] { return x.exp(); }},
      {"every second element", [&] { return x.view({256, 256, 2}).select(2, 0).exp(); }},
      {"one element in 64", [&] { return x.view({2048, 64}).select(1, 5).exp(); }},
      {"short runs", [&] { return x.slice(1, 3, 23).exp(); }},
      {"transposed", [&] { return x.t().contiguous(); }},
      {"broadcast", [&] { return x[0].expand({256, 512}).exp(); }},
      {"twice", [&] { return x.slice(0, 0, 255) + x.slice(0, 1, 256); }},
      {"far apart", [&] { return x.slice(0, 0, 32) + x.slice(0, 200, 232); }},
      {"reduced", [&] { return x.sum(0); }},
      {"gathered rows", [&] { return x.index_select(0, rows); }},
      {"gathered elements", [&] { return x.gather(1, columns); }},
      {"sorted", [&] { return x.view({16, 8192}).argsort(); }},
      {"scanned", [&] { return x.slice(0, 0, 100).flatten().cumsum(0); }},
      {"scattered rows", [&] { return zeros({200, 512}).index_add_(0, rows, x.slice(0, 0, 64)); }},
      {"windows", [&] { return max_pool(x.view({4, 8, 64, 64}), {3, 3}, {.stride = 2}); }},
  };
  for (const auto& [name, record] : cases) {
    SCOPED_TRACE(name);
    Tensor result;
    expect_sectors_of([&] { result = record(); });
  }
}

class WorkloadEstimates : public Estimates, public testing::WithParamInterface<std::string> {
 protected:
  static const benchmarks::Workload& workload() {
    return benchmarks::small_workloads().at(GetParam());
  }
};

TEST_P(WorkloadEstimates, AreWithinATenthOfTheSimulatorsSectors) {
  benchmarks::Trainer trainer(workload());
  trainer.step();
  expect_sectors_of([&] { trainer.step(); });
}

INSTANTIATE_TEST_SUITE_P(, WorkloadEstimates,
                         testing::Values("mlp", "deep", "lstm", "accum", "gpt", "resnet"),
                         [](const auto& info) { return info.param; });

TEST_F(Estimates, ADryDeviceCountsWhatItsCardDoes) {
  const auto figures_on = [](Device device) {
    const DeviceGuard guard(device);
    synchronize();
    const int64_t before = memory_allocated();
    benchmarks::Trainer trainer(benchmarks::small_workloads().at("deep"));
    trainer.step();
    start_counting();
    trainer.step();
    const metrics::Estimate estimate = metrics::estimate();
    return std::tuple(estimate.launches, estimate.kernel_bytes, estimate.library_bytes,
                      estimate.flops, static_cast<float>(estimate.seconds), metrics::graph_count(),
                      metrics::alias_count(), memory_allocated() - before);
  };
  EXPECT_EQ(figures_on("dry:h100"), figures_on("cuda"));
}

TEST_F(Estimates, CountTheLaunchesThatTheDriverSees) {
  benchmarks::Trainer trainer(benchmarks::small_workloads().at("deep"));
  trainer.step();
  start_counting();
  const Profile uncaptured;
  const simulator::Counters simulated = counted([&] { trainer.step(); });
  EXPECT_EQ(metrics::estimate().launches, simulated.launches + metrics::value("Copies"));
}

}  // namespace
}  // namespace tarry::test
