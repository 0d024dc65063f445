#include <cstdio>

#include <cuda.h>

#include "tests/simulator/driver/api/call.h"

namespace simulator {
namespace {

int attribute_value(const Settings& settings, CUdevice_attribute attribute) {
  constexpr int kReservedSharedBytes = 1024;
  switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR:
      return settings.sm / 10;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR:
      return settings.sm % 10;
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT:
      return settings.sm_count;
    case CU_DEVICE_ATTRIBUTE_WARP_SIZE:
      return ptx::kWarpSize;
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK:
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X:
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y:
      return kMaxBlockThreads;
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z:
      return kMaxBlockDepth;
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X:
      return kMaxGridWidth;
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y:
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z:
      return kMaxGridHeight;
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR:
      return settings.max_threads_per_sm();
    case CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK:
    case CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR:
      return kRegistersPerBlock;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK:
      return kDefaultSharedBytes;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN:
      return settings.max_shared_bytes();
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR:
      return settings.max_shared_bytes() + kReservedSharedBytes;
    case CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE:
      return 50 << 20;
    case CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE:
      return settings.sm < 90 ? 1'593'000 : 2'619'000;
    case CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH:
      return 5120;
    case CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING:
    case CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY:
    case CU_DEVICE_ATTRIBUTE_CONCURRENT_KERNELS:
      return 1;
    default:
      violate(Fault::kMisuse, "attribute {} is not simulated", static_cast<int>(attribute));
  }
}

/// A call about one device, which must exist.
template <class Body>
CUresult ask(std::string_view function, CUdevice device, Body body) {
  return call(function, Needs::kInit, [&](Driver& driver) {
    if (device < 0 || device >= driver.settings.device_count) return CUDA_ERROR_INVALID_DEVICE;
    body(driver.settings);
    return CUDA_SUCCESS;
  });
}

}  // namespace

extern "C" {

CUresult cuInit(unsigned flags) {
  return call("cuInit", Needs::kNothing, [&](Driver& driver) {
    if (flags != 0) violate(Fault::kMisuse, "the flags must be 0");
    if (driver.settings.device_count == 0) return CUDA_ERROR_NO_DEVICE;
    if (driver.is_initialized) return CUDA_SUCCESS;
    for (int device = 0; device < driver.settings.device_count; ++device) {
      driver.contexts.push_back(
          {.device = device,
           .legacy_stream = {
               .device = device, .track = driver.timeline.new_track(), .is_legacy = true}});
    }
    driver.is_initialized = true;
    return CUDA_SUCCESS;
  });
}

CUresult cuDriverGetVersion(int* version) {
  return call("cuDriverGetVersion", Needs::kNothing,
              [&](Driver&) { pointee(version) = CUDA_VERSION; });
}

CUresult cuDeviceGetCount(int* count) {
  return call("cuDeviceGetCount", Needs::kInit,
              [&](Driver& driver) { pointee(count) = driver.settings.device_count; });
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  return ask("cuDeviceGet", ordinal, [&](const Settings&) { pointee(device) = ordinal; });
}

CUresult cuDeviceGetName(char* name, int length, CUdevice device) {
  return ask("cuDeviceGetName", device, [&](const Settings& settings) {
    if (length <= 0) violate(Fault::kMisuse, "the length is {}", length);
    std::snprintf(&pointee(name), static_cast<size_t>(length), "Simulated GPU (sm_%d)",
                  settings.sm);
  });
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  return ask("cuDeviceGetAttribute", device, [&](const Settings& settings) {
    pointee(value) = attribute_value(settings, attribute);
  });
}

CUresult cuDeviceTotalMem(size_t* bytes, CUdevice device) {
  return ask("cuDeviceTotalMem", device,
             [&](const Settings& settings) { pointee(bytes) = settings.memory_bytes; });
}

}  // extern "C"
}  // namespace simulator
