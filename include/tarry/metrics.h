#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "tarry/export.h"
#include "tarry/format.h"

/// What has happened since the last clear(), over all devices.
namespace tarry::metrics {

/// Distinct graphs run, whether compiled now or found in a cache.
TARRY_API int64_t graph_count();
/// Input-output pairs that share a buffer, summed over those graphs.
TARRY_API int64_t alias_count();
/// Graphs that neither cache had.
TARRY_API int64_t compile_count();

/// Kernels that neither cache had. A new graph of known kernels is quickly made.
TARRY_API int64_t kernel_compile_count();

/// What steps ask of a GPU. It is counted from their plans, and nothing in it is measured.
struct Estimate {
  /// Grids, library calls, copies and collectives.
  int64_t launches = 0;
  /// What generated kernels and copies read and write.
  int64_t kernel_bytes = 0;
  /// The operands and results of library calls.
  int64_t library_bytes = 0;
  int64_t collective_bytes = 0;
  /// Those of them that travel while the device computes, by the model.
  int64_t hidden_collective_bytes = 0;
  /// Of matmuls, convolutions and attention, by the name of their operands' dtype. The half that a
  /// causal mask skips is left out.
  std::map<std::string, double> flops;
  /// A model, from the card's description.
  double seconds = 0;

  Estimate& operator+=(const Estimate& more) {
    launches += more.launches;
    kernel_bytes += more.kernel_bytes;
    library_bytes += more.library_bytes;
    collective_bytes += more.collective_bytes;
    hidden_collective_bytes += more.hidden_collective_bytes;
    for (const auto& [dtype, count] : more.flops) flops[dtype] += count;
    seconds += more.seconds;
    return *this;
  }
};

/// Of the steps on GPUs and dry devices. It throws in a process that uses only the CPU.
TARRY_API Estimate estimate();

/// One figure of the report, by its name there. A time is in seconds.
TARRY_API double value(const std::string& name);
/// Every counter and time, and the places where the host waited for a device.
TARRY_API std::string report(Format format = Format::Text);

TARRY_API void clear();

}  // namespace tarry::metrics
