#pragma once

#include <cstdint>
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

/// One figure of the report, by its name there. A time is in seconds.
TARRY_API double value(const std::string& name);
/// Every counter and time, and the places where the host waited for a device.
TARRY_API std::string report(Format format = Format::Text);

TARRY_API void clear();

}  // namespace tarry::metrics
