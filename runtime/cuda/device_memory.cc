#include "runtime/cuda/device_memory.h"

#include <bit>

namespace tarry::runtime::cuda {

DeviceMemory::DeviceMemory(const Context& context, CUdevice device) : context_(context) {
  driver().cuDeviceTotalMem(&capacity_, device);
}

CUstream DeviceMemory::add_stream() {
  const std::scoped_lock lock(mutex_);
  return streams_.emplace_back(context_.make_stream()).get();
}

std::byte* DeviceMemory::allocate(int64_t bytes) {
  const Context::Current current(context_);
  CUdeviceptr block = 0;
  if (!driver().cuMemAlloc.unless(CUDA_ERROR_OUT_OF_MEMORY, &block, bytes)) return nullptr;
  return std::bit_cast<std::byte*>(block);
}

std::optional<int64_t> DeviceMemory::available() const {
  const Context::Current current(context_);
  size_t free = 0;
  size_t total = 0;
  driver().cuMemGetInfo(&free, &total);
  return static_cast<int64_t>(free);
}

void DeviceMemory::release(const std::vector<std::byte*>& blocks) {
  const Context::Current current(context_);
  const std::scoped_lock lock(mutex_);
  for (const Owned<CUstream>& stream : streams_) driver().cuStreamSynchronize(stream.get());
  // Once one is freed the allocator must forget them all, so nothing may be thrown from here on.
  for (std::byte* block : blocks) {
    clean_up([&] { driver().cuMemFree(std::bit_cast<CUdeviceptr>(block)); });
  }
}

}  // namespace tarry::runtime::cuda
