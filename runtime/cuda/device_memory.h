#pragma once

#include "runtime/allocator.h"
#include "runtime/cuda/context.h"

namespace tarry::runtime::cuda {

/// The host must not read or write through the pointers that this hands out.
class DeviceMemory final : public Memory {
 public:
  DeviceMemory(const Context& context, CUdevice device);

  /// A stream whose work may use the memory. It lasts as long as this does.
  CUstream add_stream();

  std::byte* allocate(int64_t bytes) override;
  void release(const std::vector<std::byte*>& blocks) override;
  int64_t capacity() const override { return static_cast<int64_t>(capacity_); }
  std::optional<int64_t> available() const override;

 private:
  const Context& context_;
  std::mutex mutex_;
  std::vector<Owned<CUstream>> streams_;
  size_t capacity_ = 0;
};

}  // namespace tarry::runtime::cuda
