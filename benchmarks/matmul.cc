// Times the CPU's matmuls, taking turns with a loop that runs at the processor's peak.

#include <algorithm>
#include <random>
#include <vector>

#include <CLI/CLI.hpp>

#include "benchmarks/peak.h"
#include "graph/attributes.h"
#include "lowering/targets/cpu/microkernels/generator.h"
#include "runtime/cpu/cpu_device.h"
#include "runtime/cpu/host_memory.h"
#include "runtime/cpu/program.h"
#include "support/clock.h"
#include "support/settings.h"

namespace tarry::benchmarks {
namespace {

using graph::Layout;

constexpr double kLeastSeconds = 0.005;

struct Options {
  std::vector<std::string> shapes = {"2048x2048x2048:nn", "2048x2048x2048:nt", "2048x2048x2048:tn",
                                     "1024x768x3072:nt", "3072x1024x768:tn"};
  std::vector<std::string> dtypes = {"float32", "bfloat16"};
  std::string processor;
  int rounds = 15;
  bool only_peak = false;
};

graph::Call call_of(const std::string& shape, Dtype dtype) {
  int64_t rows = 0;
  int64_t depth = 0;
  int64_t columns = 0;
  std::array<char, 5> marks{};
  std::istringstream text(shape);
  if (!(text >> rows >> marks[0] >> depth >> marks[1] >> columns >> marks[2] >> marks[3] >>
        marks[4]) ||
      std::min({rows, depth, columns}) < 1)
    fail("'{}' is not a shape such as 512x768x3072:nt", shape);
  const auto operand = [&](int64_t height, int64_t width, char mark) {
    return graph::Call::Buffer{.dtype = dtype,
                               .layout = mark == 't'
                                             ? Layout::dense({width, height}).transposed(0, 1)
                                             : Layout::dense({height, width})};
  };
  return {.name = "matmul",
          .attributes = graph::to_named(graph::Precision::of(dtype, false)),
          .operands = {operand(rows, depth, marks[3]), operand(depth, columns, marks[4])},
          .results = {operand(rows, columns, 'n')}};
}

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

void measure(const graph::Call& call, runtime::cpu::Shared& shared, int rounds) {
  const auto thunk = shared.thunks.prepare(call);
  shared.microkernels.link_wanted();
  const graph::DtypeInfo& dtype = graph::info(call.results[0].dtype);
  runtime::cpu::HostMemory memory;
  std::vector<std::byte*> blocks;
  std::minstd_rand random(1);
  for (const graph::Call::Buffer& buffer : {call.operands[0], call.operands[1], call.results[0]}) {
    blocks.push_back(memory.allocate(buffer.type().bytes()));
    for (int64_t i = 0; i < buffer.layout.numel(); ++i)
      dtype.store(blocks.back() + i * dtype.bytes,
                  std::bit_cast<graph::Word>(static_cast<double>(random()) / INT32_MAX - 0.5));
  }
  // In an executable it is a part of the arena, which has huge pages.
  blocks.push_back(memory.allocate(std::max<int64_t>(thunk->workspace_bytes(), 2 << 20)));

  const auto flops =
      static_cast<double>(2 * call.operands[0].layout.numel() * call.results[0].layout.sizes[1]);
  std::vector<double> rates;
  std::vector<double> shares;
  for (int round = 0; round < rounds; ++round) {
    const double before =
        peak_flops(shared.microkernels.unit(), dtype.dtype, shared.pool, shared.threads);
    const double start = now();
    double calls = 0;
    for (; now() - start < kLeastSeconds; ++calls)
      thunk->run(std::span(blocks).first(3), blocks.back(), shared.pool);
    rates.push_back(calls * flops / (now() - start));
    shares.push_back(2 * rates.back() /
                     (before + peak_flops(shared.microkernels.unit(), dtype.dtype, shared.pool,
                                          shared.threads)));
  }
  fmt::print(" {:.0f} ({:.0f}%) |", median(rates) / 1e9, 100 * median(shares));
  memory.release(blocks);
}

void run(const Options& options) {
  Target target = runtime::cpu::host_target();
  if (!options.processor.empty())
    target = {.triple = target.triple, .processor = options.processor};
  runtime::cpu::Shared shared(Settings::from_environment().threads, target,
                              lowering::cpu::make_microkernel_generator(target));
  if (options.only_peak) {
    for (const std::string& dtype : options.dtypes) {
      std::vector<double> rates(options.rounds);
      for (double& rate : rates)
        rate = peak_flops(shared.microkernels.unit(), *graph::dtype_named(dtype), shared.pool,
                          shared.threads);
      fmt::print("{}\n", median(rates));
    }
    return;
  }
  fmt::print("| GFLOP/s on {}, and share of the peak | {} |\n", target.processor,
             fmt::join(options.dtypes, " | "));
  for (const std::string& shape : options.shapes) {
    fmt::print("| {} |", shape);
    for (const std::string& dtype : options.dtypes)
      measure(call_of(shape, *graph::dtype_named(dtype)), shared, options.rounds);
    fmt::print("\n");
  }
}

}  // namespace
}  // namespace tarry::benchmarks

int main(int argc, char** argv) try {
  tarry::benchmarks::Options options;
  CLI::App app("Times the CPU's matmuls beside the processor's peak.");
  app.add_option(
      "shapes", options.shapes,
      "ROWSxDEPTHxCOLUMNS, a colon, and n or t for each operand that is dense or transposed");
  app.add_option("--dtypes", options.dtypes)
      ->check(CLI::IsMember({"float32", "bfloat16", "float16", "float64"}));
  app.add_option("--processor", options.processor,
                 "one whose instructions this one has, such as x86-64-v3 for AVX2");
  app.add_option("--rounds", options.rounds)->check(CLI::PositiveNumber);
  app.add_flag("--peak", options.only_peak, "only print the peak FLOP/s of each dtype");
  CLI11_PARSE(app, argc, argv);
  tarry::benchmarks::run(options);
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
