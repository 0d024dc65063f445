#include "runtime/cuda/context.h"

namespace tarry::runtime::cuda {

namespace {

void pop_context() {
  CUcontext popped = nullptr;
  clean_up([&] { driver().cuCtxPopCurrent(&popped); });
}

}  // namespace

CUdevice device_at(int index) {
  CUdevice device = 0;
  driver().cuDeviceGet(&device, index);
  return device;
}

int attribute_of(CUdevice device, CUdevice_attribute attribute) {
  int value = 0;
  driver().cuDeviceGetAttribute(&value, attribute, device);
  return value;
}

int capability_of(CUdevice device) {
  return 10 * attribute_of(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
         attribute_of(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
}

Context::Context(CUdevice device)
    : device_(device),
      resident_threads_(int64_t{attribute_of(device, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)} *
                        attribute_of(device, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR)) {
  driver().cuDevicePrimaryCtxRetain(&handle_, device);
}

Context::~Context() {
  clean_up([this] { driver().cuDevicePrimaryCtxRelease(device_); });
}

Context::Current::Current(const Context& context) {
  driver().cuCtxPushCurrent(context.handle_);
  try {
    driver().cuThreadExchangeStreamCaptureMode(&other_mode_);
  } catch (const Error&) {
    pop_context();
    throw;
  }
}

Context::Current::~Current() {
  clean_up([this] { driver().cuThreadExchangeStreamCaptureMode(&other_mode_); });
  pop_context();
}

Owned<CUstream> Context::make_stream() const {
  const Current current(*this);
  CUstream stream = nullptr;
  driver().cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING);
  return own(stream, driver().cuStreamDestroy);
}

}  // namespace tarry::runtime::cuda
