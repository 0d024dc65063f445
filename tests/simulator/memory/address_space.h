#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <span>

namespace simulator {

/// The owner of pinned memory, in place of a device's index.
constexpr int kHost = -1;

inline uint64_t address_of(const void* pointer) { return std::bit_cast<uint64_t>(pointer); }

struct Allocation {
  uint64_t address = 0;
  uint64_t size = 0;
  int device = kHost;
  /// What cuMemHostAlloc was given for pinned memory.
  unsigned flags = 0;
  bool freed = false;
  bool poisoned = false;
  /// Where the bytes really are.
  std::byte* data = nullptr;
};

/// The unified address space: every device's memory, and pinned host memory.
///
/// A pinned block's address is a host pointer. A device block's address lies above anything a
/// process can map, so the host faults on it. No address is used twice and blocks lie far apart, so
/// a stale or stray pointer never lands in live memory.
class AddressSpace {
 public:
  /// Null if the host has no memory to back it.
  Allocation* allocate(int device, uint64_t bytes);
  void free(Allocation& allocation);
  void free_all(int device);
  uint64_t used(int device) const;

  /// The block, live or freed, that holds the address; null if there is none.
  Allocation* find(uint64_t address);

  /// The live block that holds the whole range, and that code on `device` can reach. Copy engines
  /// reach every device, and give none.
  Allocation& reach(uint64_t address, uint64_t bytes, std::optional<int> device = std::nullopt);
  /// The bytes of such a range.
  std::span<std::byte> bytes(uint64_t address, uint64_t bytes,
                             std::optional<int> device = std::nullopt);

 private:
  std::map<uint64_t, Allocation> allocations_;
  std::map<int, uint64_t> used_;
  uint64_t next_device_address_ = 0x0D00'0000'0000'0000;
};

}  // namespace simulator
