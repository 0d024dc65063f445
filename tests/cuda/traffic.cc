// Prints what a steady step of a workload asks of the simulated GPU.

#include <fmt/format.h>

#include "benchmarks/trainer.h"
#include "tests/simulator/control.h"

int main(int argc, char** argv) try {
  fmt::print(
      "| Workload | Kernel launches | Matmuls | Kernels read, MB | Kernels write, MB "
      "| Estimated, MB |\n");
  for (const char* name : std::span(argv, argc).subspan(1)) {
    tarry::benchmarks::Trainer trainer(tarry::benchmarks::workloads().at(name));
    trainer.step();
    tarry::synchronize();
    simulator::reset_counters();
    tarry::metrics::clear();
    {
      // It keeps the step from being captured, which would hide its calls.
      const tarry::Profile uncaptured;
      trainer.step();
      tarry::synchronize();
    }
    const simulator::Counters counts = simulator::counters();
    const auto megabytes = [](const simulator::Traffic& traffic) {
      return static_cast<double>(traffic.distinct_sectors) * 32e-6;
    };
    fmt::print("| `{}` | {} | {} | {:.1f} | {:.1f} | {:.1f} |\n", name,
               counts.calls_to("cuLaunchKernel"), counts.calls_to("cublasLtMatmul"),
               megabytes(counts.loads), megabytes(counts.stores),
               1e-6 * static_cast<double>(tarry::metrics::estimate().kernel_bytes));
  }
  return 0;
} catch (const std::exception& error) {
  fmt::print(stderr, "error: {}\n", error.what());
  return 1;
}
