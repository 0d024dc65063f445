#pragma once

#include "runtime/allocator.h"
#include "runtime/executor.h"

namespace tarry::runtime::cpu {

/// Physical memory, or the container's limit. Linux would grant more and then kill the process.
int64_t host_capacity();

class HostMemory final : public Memory {
 public:
  /// A thread whose work may use the memory. It lasts as long as this does.
  std::shared_ptr<Executor> add_executor(int stream);

  std::byte* allocate(int64_t bytes) override;
  void release(const std::vector<std::byte*>& blocks) override;
  int64_t capacity() const override { return host_capacity(); }

 private:
  std::mutex mutex_;
  std::vector<std::shared_ptr<Executor>> executors_;
};

}  // namespace tarry::runtime::cpu
