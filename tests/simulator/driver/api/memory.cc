#include <algorithm>
#include <cstring>
#include <utility>
#include <vector>

#include <cuda.h>

#include "tests/simulator/driver/api/call.h"

namespace simulator {
namespace {

uint64_t free_bytes(Driver& driver) {
  const uint64_t total = driver.settings.memory_bytes;
  return total - std::min(total, driver.memory.used(driver.current_context().device));
}

/// Does not wait: the driver only says that it may. Work that was still to use the block fails
/// when it runs.
void free_block(Driver& driver, uint64_t address, bool is_pinned) {
  Allocation* allocation = driver.memory.find(address);
  if (allocation == nullptr || allocation->freed || allocation->address != address ||
      (allocation->device == kHost) != is_pinned) {
    violate(Fault::kMisuse, "{:#x} is not the start of a live block of {} memory", address,
            is_pinned ? "pinned" : "device");
  }
  driver.memory.free(*allocation);
}

/// Whether host memory is pinned rather than pageable.
bool is_pinned(Driver& driver, const void* pointer, size_t bytes) {
  if (pointer == nullptr) violate(Fault::kMisuse, "the host pointer is null");
  if (driver.memory.find(address_of(pointer)) == nullptr) return false;
  if (driver.memory.reach(address_of(pointer), bytes).device != kHost) {
    violate(Fault::kMisuse, "{} is device memory, not host memory", pointer);
  }
  return true;
}

void submit_copy(Driver& driver, CUstream stream, Work work, uint64_t to, uint64_t from,
                 size_t bytes) {
  driver.memory.reach(to, bytes);
  driver.memory.reach(from, bytes);
  if (AddressSet(to, bytes).overlap(AddressSet(from, bytes))) {
    violate(Fault::kMisuse, "the {} bytes at {:#x} and at {:#x} overlap", bytes, to, from);
  }
  work.run = [&memory = driver.memory, to, from, bytes] {
    std::ranges::copy(memory.bytes(from, bytes), memory.bytes(to, bytes).begin());
    return Footprint{.reads = {from, bytes}, .writes = {to, bytes}};
  };
  driver.submit(stream, std::move(work));
}

/// Pageable memory is staged before the call returns, so the host may reuse it at once.
void upload_pageable(Driver& driver, CUstream stream, uint64_t to, const void* from, size_t bytes) {
  check_not_captured(driver.stream(stream));
  driver.memory.reach(to, bytes);
  const auto* source = static_cast<const std::byte*>(from);
  auto run = [&memory = driver.memory, to, staged = std::vector(source, source + bytes)] {
    std::ranges::copy(staged, memory.bytes(to, staged.size()).begin());
    return Footprint{.writes = {to, staged.size()}};
  };
  driver.submit(stream, {.kind = Work::kUpload, .name = "an upload", .run = std::move(run)});
}

/// A copy to pageable memory is complete when the call returns.
CUresult download_pageable(Driver& driver, CUstream stream, void* to, uint64_t from, size_t bytes) {
  check_not_captured(driver.stream(stream));
  driver.memory.reach(from, bytes);
  auto run = [&memory = driver.memory, to, from, bytes] {
    std::memcpy(to, memory.bytes(from, bytes).data(), bytes);
    return Footprint{.reads = {from, bytes}};
  };
  driver.submit(stream, {.kind = Work::kDownload, .name = "a download", .run = run});
  return driver.wait(driver.stream(stream).clock);
}

template <class T>
void submit_fill(Driver& driver, CUstream stream, uint64_t to, T value, size_t count) {
  if (count == 0) return;
  if (to % sizeof(T) != 0) violate(Fault::kMisaligned, "{:#x} is not aligned for the value", to);
  const size_t bytes = count * sizeof(T);
  driver.memory.reach(to, bytes, driver.current_context().device);
  auto run = [&memory = driver.memory, to, value, bytes] {
    std::byte* data = memory.bytes(to, bytes).data();
    for (size_t at = 0; at < bytes; at += sizeof(T)) std::memcpy(data + at, &value, sizeof(T));
    return Footprint{.writes = {to, bytes}};
  };
  driver.submit(stream, {.kind = Work::kFill, .name = "a fill", .run = run});
}

}  // namespace

extern "C" {

CUresult cuMemGetInfo(size_t* free, size_t* total) {
  return call("cuMemGetInfo", Needs::kContext, [&](Driver& driver) {
    pointee(free) = free_bytes(driver);
    pointee(total) = driver.settings.memory_bytes;
  });
}

CUresult cuMemAlloc(CUdeviceptr* address, size_t bytes) {
  return call("cuMemAlloc", Needs::kNoCapture, [&](Driver& driver) {
    if (bytes == 0) violate(Fault::kMisuse, "the size is 0");
    if (bytes > free_bytes(driver)) return CUDA_ERROR_OUT_OF_MEMORY;
    const Allocation* allocation = driver.memory.allocate(driver.current_context().device, bytes);
    if (allocation == nullptr) return CUDA_ERROR_OUT_OF_MEMORY;
    ++driver.ledger.counters.allocations;
    pointee(address) = allocation->address;
    return CUDA_SUCCESS;
  });
}

CUresult cuMemFree(CUdeviceptr address) {
  return call("cuMemFree", Needs::kNoCapture,
              [&](Driver& driver) { free_block(driver, address, false); });
}

CUresult cuMemHostAlloc(void** pointer, size_t bytes, unsigned flags) {
  return call("cuMemHostAlloc", Needs::kNoCapture, [&](Driver& driver) {
    if (bytes == 0) violate(Fault::kMisuse, "the size is 0");
    Allocation* allocation = driver.memory.allocate(kHost, bytes);
    if (allocation == nullptr) return CUDA_ERROR_OUT_OF_MEMORY;
    ++driver.ledger.counters.allocations;
    allocation->flags = flags;
    pointee(pointer) = allocation->data;
    return CUDA_SUCCESS;
  });
}

CUresult cuMemFreeHost(void* pointer) {
  return call("cuMemFreeHost", Needs::kNoCapture,
              [&](Driver& driver) { free_block(driver, address_of(pointer), true); });
}

CUresult cuMemHostGetFlags(unsigned* flags, void* pointer) {
  return call("cuMemHostGetFlags", Needs::kContext, [&](Driver& driver) {
    if (!is_pinned(driver, pointer, 1)) return CUDA_ERROR_INVALID_VALUE;
    pointee(flags) = driver.memory.reach(address_of(pointer), 1).flags;
    return CUDA_SUCCESS;
  });
}

CUresult cuMemHostGetDevicePointer(CUdeviceptr* address, void* pointer, unsigned flags) {
  return call("cuMemHostGetDevicePointer", Needs::kContext, [&](Driver& driver) {
    if (flags != 0) violate(Fault::kMisuse, "the flags must be 0");
    if ((driver.memory.reach(address_of(pointer), 1).flags & CU_MEMHOSTALLOC_DEVICEMAP) == 0) {
      violate(Fault::kMisuse, "{} was not allocated with CU_MEMHOSTALLOC_DEVICEMAP", pointer);
    }
    pointee(address) = address_of(pointer);
  });
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t bytes, CUstream stream) {
  return call("cuMemcpyHtoDAsync", Needs::kContext, [&](Driver& driver) {
    if (bytes == 0) return;
    if (!is_pinned(driver, from, bytes)) {
      upload_pageable(driver, stream, to, from, bytes);
      return;
    }
    const Range source = {address_of(from), address_of(from) + bytes};
    submit_copy(driver, stream,
                {.kind = Work::kUpload, .name = "an upload", .pinned_source = source}, to,
                source.begin, bytes);
  });
}

CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return call("cuMemcpyDtoHAsync", Needs::kContext, [&](Driver& driver) {
    if (bytes == 0) return CUDA_SUCCESS;
    if (!is_pinned(driver, to, bytes)) return download_pageable(driver, stream, to, from, bytes);
    submit_copy(driver, stream, {.kind = Work::kDownload, .name = "a download"}, address_of(to),
                from, bytes);
    return CUDA_SUCCESS;
  });
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return call("cuMemcpyDtoDAsync", Needs::kContext, [&](Driver& driver) {
    if (bytes == 0) return;
    submit_copy(driver, stream, {.kind = Work::kDeviceCopy, .name = "a copy"}, to, from, bytes);
  });
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t count, CUstream stream) {
  return call("cuMemsetD8Async", Needs::kContext,
              [&](Driver& driver) { submit_fill(driver, stream, to, value, count); });
}

CUresult cuMemsetD32Async(CUdeviceptr to, unsigned value, size_t count, CUstream stream) {
  return call("cuMemsetD32Async", Needs::kContext,
              [&](Driver& driver) { submit_fill(driver, stream, to, value, count); });
}

}  // extern "C"
}  // namespace simulator
