#pragma once

#include <cstddef>
#include <cstdint>

#include <dlpack/dlpack.h>

// Tarry builds with DLPack 0.6, which Debian 12 has, so what it needs of later releases is restated
// here. The names are its own, and so do not clash with a newer header's.

namespace tarry::lazy::dlpack {

/// kDLBool, of DLPack 0.8.
inline constexpr uint8_t kBoolCode = 6;

/// DLManagedTensorVersioned. Only a new major version may change its layout, and even that leaves
/// the fields before `flags` where they are.
struct VersionedTensor {
  static constexpr uint32_t kMajorVersion = 1;
  static constexpr uint64_t kReadOnly = 1;

  uint32_t major_version = kMajorVersion;
  uint32_t minor_version = 0;
  void* manager_ctx = nullptr;
  void (*deleter)(VersionedTensor* self) = nullptr;
  uint64_t flags = 0;
  DLTensor dl_tensor{.device = {.device_type = kDLCPU}};
};

static_assert(offsetof(VersionedTensor, deleter) == 16 &&
              offsetof(VersionedTensor, dl_tensor) == 32);

}  // namespace tarry::lazy::dlpack
