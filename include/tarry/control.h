#pragma once

#include <cstdint>
#include <optional>
#include <source_location>

#include "tarry/devices.h"
#include "tarry/export.h"

namespace tarry {

/// Ends the recording of each device's current stream, compiles it unless its graph is known, and
/// queues it. It does not wait.
///
/// If it throws, the work that could not run is dropped, which is all of it unless memory ran out.
/// A tensor that it was to update keeps its earlier value, and one that had none throws when used.
TARRY_API void mark_step(std::source_location where = std::source_location::current());

/// Cuts every stream, and waits for everything queued.
TARRY_API void synchronize(std::source_location where = std::source_location::current());

/// The bytes that tensors hold once all queued steps have run.
TARRY_API int64_t memory_allocated(Device device = current_device());
/// The most that tensors and a step's temporaries have held together.
TARRY_API int64_t max_memory_allocated(Device device = current_device());
TARRY_API void reset_peak_memory_stats(Device device = current_device());
/// The most that max_memory_allocated() may reach. A step that needs more recomputes values in
/// place of keeping them. `std::nullopt` restores the default: TARRY_MEMORY_LIMIT, or all of the
/// device.
TARRY_API void set_memory_limit(std::optional<int64_t> bytes, Device device = current_device());

}  // namespace tarry
