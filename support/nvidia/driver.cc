#include "support/nvidia/driver.h"

#include <algorithm>
#include <array>

namespace tarry::nvidia {
namespace {

/// After one of these, every call in the context gives it again.
constexpr std::array kLasting = {CUDA_ERROR_ILLEGAL_ADDRESS,
                                 CUDA_ERROR_LAUNCH_TIMEOUT,
                                 CUDA_ERROR_ASSERT,
                                 CUDA_ERROR_HARDWARE_STACK_ERROR,
                                 CUDA_ERROR_ILLEGAL_INSTRUCTION,
                                 CUDA_ERROR_MISALIGNED_ADDRESS,
                                 CUDA_ERROR_INVALID_ADDRESS_SPACE,
                                 CUDA_ERROR_INVALID_PC,
                                 CUDA_ERROR_LAUNCH_FAILED,
                                 CUDA_ERROR_TENSOR_MEMORY_LEAK,
                                 CUDA_ERROR_MPS_CLIENT_TERMINATED};

}  // namespace

const Driver& driver() {
  static const Driver table;
  return table;
}

template <>
std::string name_of(CUresult status) {
  const char* name = nullptr;
  if (driver().cuGetErrorName.attempt(status, &name) != CUDA_SUCCESS)
    return fmt::format("status {}", static_cast<int>(status));
  if (std::ranges::count(kLasting, status) == 0) return name;
  return fmt::format("{}, after which the GPU cannot be used until the process is restarted", name);
}

}  // namespace tarry::nvidia
