#include "tarry/devices.h"

#include <atomic>

#include "engine/backends.h"
#include "graph/fail.h"
#include "lazy/recording/sessions.h"
#include "runtime/cuda/cuda_device.h"

namespace tarry {
namespace {

thread_local std::optional<Device> guarded;
std::atomic<bool> tf32_allowed = false;

}  // namespace

Device current_device() {
  if (guarded) return *guarded;
  static const Device by_default = engine::default_device(lazy::settings());
  return by_default;
}

DeviceGuard::DeviceGuard(Device device) : previous_(guarded) {
  lazy::session_of(device);
  guarded = device;
}

DeviceGuard::~DeviceGuard() { guarded = previous_; }

namespace cuda {

int device_count() { return runtime::cuda::device_count(); }

bool is_available() {
  try {
    runtime::cuda::check_usable(0);
    return true;
  } catch (const Error&) {
    return false;
  }
}

void set_allow_tf32(bool allow) { tf32_allowed = allow; }
bool allow_tf32() { return tf32_allowed; }

}  // namespace cuda
}  // namespace tarry
