#pragma once

#include <cuda.h>

#include "support/nvidia/shared_library.h"

namespace tarry::nvidia {

template <>
std::string name_of(CUresult status);

template <>
inline constexpr std::optional<CUresult> kOutOfMemoryStatus<CUresult> = CUDA_ERROR_OUT_OF_MEMORY;

/// All that Tarry calls in the driver.
struct Driver {
  SharedLibrary library{"libcuda.so.1", "NVIDIA's driver"};

  TARRY_FUNCTION(cuGetErrorName);
  TARRY_FUNCTION(cuInit);
  TARRY_FUNCTION(cuDriverGetVersion);
  TARRY_FUNCTION(cuDeviceGetCount);
  TARRY_FUNCTION(cuDeviceGet);
  TARRY_FUNCTION(cuDeviceGetName);
  TARRY_FUNCTION(cuDeviceGetAttribute);
  TARRY_FUNCTION(cuDeviceTotalMem);
  TARRY_FUNCTION(cuMemGetInfo);
  TARRY_FUNCTION(cuDevicePrimaryCtxRetain);
  TARRY_FUNCTION(cuDevicePrimaryCtxRelease);
  TARRY_FUNCTION(cuCtxPushCurrent);
  TARRY_FUNCTION(cuCtxPopCurrent);

  TARRY_FUNCTION(cuMemAlloc);
  TARRY_FUNCTION(cuMemFree);
  TARRY_FUNCTION(cuMemHostAlloc);
  TARRY_FUNCTION(cuMemFreeHost);
  TARRY_FUNCTION(cuMemHostGetDevicePointer);
  TARRY_FUNCTION(cuMemcpyHtoDAsync);
  TARRY_FUNCTION(cuMemcpyDtoHAsync);
  TARRY_FUNCTION(cuMemcpyDtoDAsync);

  TARRY_FUNCTION(cuStreamCreate);
  TARRY_FUNCTION(cuStreamDestroy);
  TARRY_FUNCTION(cuStreamSynchronize);
  TARRY_FUNCTION(cuStreamWaitEvent);
  TARRY_FUNCTION(cuEventCreate);
  TARRY_FUNCTION(cuEventDestroy);
  TARRY_FUNCTION(cuEventRecord);
  TARRY_FUNCTION(cuEventQuery);
  TARRY_FUNCTION(cuEventSynchronize);
  TARRY_FUNCTION(cuEventElapsedTime);

  TARRY_FUNCTION(cuModuleLoadData);
  TARRY_FUNCTION(cuModuleUnload);
  TARRY_FUNCTION(cuModuleGetFunction);
  TARRY_FUNCTION(cuFuncSetAttribute);
  TARRY_FUNCTION(cuLaunchKernel);

  TARRY_FUNCTION(cuThreadExchangeStreamCaptureMode);
  TARRY_FUNCTION(cuStreamBeginCapture);
  TARRY_FUNCTION(cuStreamEndCapture);
  TARRY_FUNCTION(cuGraphDestroy);
  TARRY_FUNCTION(cuGraphInstantiateWithFlags);
  TARRY_FUNCTION(cuGraphExecDestroy);
  TARRY_FUNCTION(cuGraphLaunch);
};

/// Throws if there is none.
const Driver& driver();

}  // namespace tarry::nvidia
