#include "tests/simulator/memory/address_space.h"

#include <iterator>

#include <sys/mman.h>

#include "tests/simulator/memory/poison.h"
#include "tests/simulator/violation_error.h"

namespace simulator {
namespace {

constexpr uint64_t kGap = uint64_t{1} << 32;
/// All that cuMemAlloc promises, so blocks get no more.
constexpr uint64_t kAlignment = 256;
constexpr int kMapping = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;

/// A device block is poisoned at its first use, so one that is only reserved costs nothing.
void poison_once(Allocation& allocation) {
  if (allocation.poisoned) return;
  poison({allocation.data, allocation.size});
  allocation.poisoned = true;
}

}  // namespace

Allocation* AddressSpace::allocate(int device, uint64_t bytes) {
  void* data = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, kMapping, -1, 0);
  if (data == MAP_FAILED) return nullptr;

  Allocation allocation{.size = bytes, .device = device, .data = static_cast<std::byte*>(data)};
  if (device == kHost) {
    allocation.address = address_of(data);
    poison_once(allocation);
  } else {
    allocation.address = next_device_address_ + kAlignment;
    next_device_address_ += ((bytes / kGap) + 2) * kGap;
  }
  used_[device] += bytes;
  return &(allocations_[allocation.address] = allocation);
}

void AddressSpace::free(Allocation& allocation) {
  if (allocation.device == kHost) {
    // The addresses stay reserved, and the host faults on them.
    madvise(allocation.data, allocation.size, MADV_DONTNEED);
    mprotect(allocation.data, allocation.size, PROT_NONE);
  } else {
    munmap(allocation.data, allocation.size);
  }
  allocation.freed = true;
  used_[allocation.device] -= allocation.size;
}

void AddressSpace::free_all(int device) {
  for (auto& [address, allocation] : allocations_) {
    if (allocation.device == device && !allocation.freed) free(allocation);
  }
}

uint64_t AddressSpace::used(int device) const {
  const auto found = used_.find(device);
  return found == used_.end() ? 0 : found->second;
}

Allocation* AddressSpace::find(uint64_t address) {
  const auto after = allocations_.upper_bound(address);
  if (after == allocations_.begin()) return nullptr;
  Allocation& allocation = std::prev(after)->second;
  return address - allocation.address < allocation.size ? &allocation : nullptr;
}

Allocation& AddressSpace::reach(uint64_t address, uint64_t bytes, std::optional<int> device) {
  Allocation* allocation = find(address);
  if (allocation == nullptr) {
    violate(Fault::kOutOfBounds, "{} bytes at {:#x} are outside every allocation", bytes, address);
  }
  if (allocation->freed) {
    violate(Fault::kStreamRace, CUDA_ERROR_ILLEGAL_ADDRESS,
            "the host freed the memory at {:#x} before this work had finished", address);
  }
  if (bytes > allocation->address + allocation->size - address) {
    violate(Fault::kOutOfBounds, "{} bytes at {:#x} run past the {} bytes allocated at {:#x}",
            bytes, address, allocation->size, allocation->address);
  }
  if (device && allocation->device != kHost && allocation->device != *device) {
    violate(Fault::kOutOfBounds, "{:#x} is on device {}, out of reach of device {}", address,
            allocation->device, *device);
  }
  poison_once(*allocation);
  return *allocation;
}

std::span<std::byte> AddressSpace::bytes(uint64_t address, uint64_t bytes,
                                         std::optional<int> device) {
  const Allocation& allocation = reach(address, bytes, device);
  return {allocation.data + (address - allocation.address), bytes};
}

}  // namespace simulator
