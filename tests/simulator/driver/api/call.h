#pragma once

#include <cstdint>
#include <mutex>
#include <string_view>
#include <type_traits>

#include <cuda.h>

#include "tests/simulator/driver/driver.h"
#include "tests/simulator/violation_error.h"

namespace simulator {

/// What must hold before a call may proceed. Each includes the ones before it.
enum class Needs : uint8_t {
  kNothing,
  kInit,
  /// A current context, and no sticky error.
  kContext,
  /// No capture that forbids this thread the calls that it cannot record.
  kNoCapture,
};

/// A GPU never gives one of these just once, so neither does a test that asks for it.
inline bool is_kernel_fault(CUresult status) {
  return status == CUDA_ERROR_ILLEGAL_ADDRESS || status == CUDA_ERROR_LAUNCH_TIMEOUT ||
         status == CUDA_ERROR_ASSERT ||
         (status >= CUDA_ERROR_HARDWARE_STACK_ERROR && status <= CUDA_ERROR_LAUNCH_FAILED);
}

/// The frame of every function of the driver: it takes the lock, counts the call, fails it if a
/// test asked for that, and turns a violation into a status. The body may return a status.
template <class Body>
CUresult call(std::string_view function, Needs needs, Body body) {
  Driver& driver = Driver::instance();
  const std::scoped_lock lock(driver.mutex);
  if (const auto injected = driver.ledger.count_call(function)) {
    const auto status = static_cast<CUresult>(*injected);
    if (is_kernel_fault(status)) driver.ledger.sticky_status = status;
    return status;
  }
  if (needs >= Needs::kInit && !driver.is_initialized) return CUDA_ERROR_NOT_INITIALIZED;
  if (needs >= Needs::kContext && driver.ledger.sticky_status != CUDA_SUCCESS) {
    return driver.ledger.sticky_status;
  }

  try {
    if (needs >= Needs::kContext) driver.current_context();
    if (needs >= Needs::kNoCapture) driver.check_safe_during_captures();
    if constexpr (std::is_void_v<decltype(body(driver))>) {
      body(driver);
      return CUDA_SUCCESS;
    } else {
      return body(driver);
    }
  } catch (const ViolationError& error) {
    driver.ledger.record(error.at(function));
    return error.status();
  }
}

}  // namespace simulator
