// Times one workload. docs/performance.md says what each figure means.

#include <algorithm>
#include <ctime>
#include <iostream>
#include <vector>

#include <CLI/CLI.hpp>
#include <nlohmann/json.hpp>

#include "benchmarks/trainer.h"
#include "lazy/recording/sessions.h"

namespace tarry::benchmarks {
namespace {

constexpr int kWarmUpSteps = 3;
constexpr int kRounds = 5;

double seconds_on(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return static_cast<double>(time.tv_sec) + 1e-9 * static_cast<double>(time.tv_nsec);
}

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

engine::Counts counts() {
  return lazy::session_of(current_device()).engine().with_counts([](const auto& all) {
    return all;
  });
}

int64_t system_allocations() {
  return lazy::session_of(current_device()).device().allocator().stats().system_allocations;
}

/// Compiling graphs, or loading them from the disk.
double ready_seconds(const engine::Counts& counts) {
  return counts.compiles.seconds + counts.disk_loads.seconds;
}

std::string profile(const std::string& name, int steps) {
  Trainer trainer(workloads().at(name));
  for (int i = 0; i < kWarmUpSteps; ++i) trainer.step();
  const Profile profile;
  for (int i = 0; i < steps; ++i) trainer.step();
  return profile.table();
}

nlohmann::ordered_json measure(const std::string& name, int steps, const std::string& start_file) {
  Trainer trainer(workloads().at(name));
  if (!start_file.empty()) trainer.start_from(load(start_file));
  synchronize();
  metrics::clear();
  reset_peak_memory_stats();

  std::vector<float> losses = {trainer.step().item<float>()};
  const double first_compile = ready_seconds(counts());
  for (int i = 1; i < kWarmUpSteps; ++i) losses.push_back(trainer.step().item<float>());
  synchronize();

  // This thread's own clock stands still while it waits for the device, or is pushed off its core.
  const engine::Counts before = counts();
  const int64_t allocations_before = system_allocations();
  std::vector<double> step_seconds;
  std::vector<double> host_seconds;
  for (int round = 0; round < kRounds; ++round) {
    const double start = seconds_on(CLOCK_MONOTONIC);
    const double host_start = seconds_on(CLOCK_THREAD_CPUTIME_ID);
    for (int i = 0; i < steps; ++i) trainer.step();
    host_seconds.push_back((seconds_on(CLOCK_THREAD_CPUTIME_ID) - host_start) / steps);
    synchronize();
    step_seconds.push_back((seconds_on(CLOCK_MONOTONIC) - start) / steps);
  }
  const engine::Counts end = counts();
  const int64_t nodes = (end.nodes - before.nodes) / kRounds / steps;

  return {{"workload", name},
          {"device", current_device().str()},
          {"rank", trainer.group().rank()},
          {"step_ms", 1e3 * median(step_seconds)},
          {"compile_ms", 1e3 * ready_seconds(end)},
          {"first_compile_ms", 1e3 * first_compile},
          {"peak_bytes", max_memory_allocated()},
          {"parameter_bytes", trainer.parameter_bytes()},
          {"nodes_per_step", nodes},
          {"host_ns_per_node", 1e9 * median(host_seconds) / static_cast<double>(nodes)},
          {"graphs", end.graphs.size()},
          {"compiles", end.compiles.count},
          {"kernels", end.kernel_compiles},
          {"copies", end.copies - before.copies},
          {"allocations", system_allocations() - allocations_before},
          {"losses", losses}};
}

}  // namespace
}  // namespace tarry::benchmarks

int main(int argc, char** argv) try {
  std::string name;
  std::string start;
  int steps = 16;
  bool json = false;
  bool profile = false;
  CLI::App app("Time one training workload");
  app.add_option("workload", name)
      ->required()
      ->check(CLI::IsMember(tarry::benchmarks::workloads()));
  app.add_option("--steps", steps, "Steps in each of the five timed rounds")
      ->check(CLI::Range(1, 1'000'000))
      ->capture_default_str();
  app.add_option("--start", start, "Weights and batches from baseline.py")
      ->check(CLI::ExistingFile);
  app.add_flag("--profile", profile, "Print where the time of those steps goes, instead");
  app.add_flag("--json", json, "Print one line of JSON");
  CLI11_PARSE(app, argc, argv);

  if (profile) {
    std::cout << tarry::benchmarks::profile(name, steps);
    return 0;
  }
  const nlohmann::ordered_json figures = tarry::benchmarks::measure(name, steps, start);
  if (json) {
    std::cout << figures << "\n";
  } else {
    for (const auto& [key, value] : figures.items()) std::cout << key << ": " << value << "\n";
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << "\n";
  return 1;
}
