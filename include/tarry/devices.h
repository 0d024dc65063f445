#pragma once

#include <optional>

#include "tarry/device.h"
#include "tarry/export.h"

namespace tarry {

/// Where this thread's new tensors go. Outside every DeviceGuard that is TARRY_DEVICE, or without
/// that the first GPU (under `mpirun`, this rank's), or without one the CPU.
TARRY_API Device current_device();

/// While it lives, the tensors that this thread creates are on `device`. An op always runs where
/// its operands are.
class TARRY_API DeviceGuard {
 public:
  /// Throws if the device cannot be used, and says what is missing.
  explicit DeviceGuard(Device device);
  ~DeviceGuard();
  DeviceGuard(const DeviceGuard&) = delete;
  DeviceGuard& operator=(const DeviceGuard&) = delete;

 private:
  std::optional<Device> previous_;
};

namespace cuda {

/// How many GPUs the driver shows. Zero if there is no driver.
TARRY_API int device_count();
/// Whether the first of them can be used.
TARRY_API bool is_available();

/// Whether matmuls that are recorded from now on, on a GPU, may round their operands to
/// TensorFloat-32, which has 10 bits of fraction. It is off at the start.
TARRY_API void set_allow_tf32(bool allow);
TARRY_API bool allow_tf32();

}  // namespace cuda
}  // namespace tarry
