#include "lazy/devices.h"

#include <algorithm>
#include <atomic>

#include "graph/fail.h"
#include "lazy/recording/sessions.h"
#include "runtime/cuda/cuda_device.h"
#include "runtime/warning.h"

namespace tarry {
namespace {

thread_local std::optional<Device> guarded;
std::atomic<bool> tf32_allowed = false;

Device choose_default() {
  const runtime::Settings& settings = lazy::settings();
  if (settings.device && !settings.any_gpu) return *settings.device;
  const int count = cuda::device_count();
  // A scheduler may show each rank its own GPU alone.
  const Device own = Device::cuda(settings.launch.local_rank % std::max(count, 1));
  if (settings.any_gpu) return own;
  if (count == 0) return Device::cpu();
  try {
    runtime::cuda::check_usable(own.index());
    return own;
  } catch (const Error& error) {
    runtime::warn("running on the CPU, because {}", error.what());
    return Device::cpu();
  }
}

}  // namespace

Device current_device() {
  if (guarded) return *guarded;
  static const Device by_default = choose_default();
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
