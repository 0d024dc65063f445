#include "python/bridge/pinned_memory.h"

#include <mutex>
#include <unordered_map>

#include <c10/core/CPUAllocator.h>

#include "lazy/recording/sessions.h"
#include "support/process.h"
#include "tarry/devices.h"

namespace tarry::python {
namespace {

/// A child of fork() has lost the device, and a thread that did not come along may hold the lock.
/// So there nothing is pinned, and the parent's blocks are never freed.
class PinnedAllocator final : public c10::Allocator {
 public:
  /// Never destroyed, since a tensor may outlive every static.
  static PinnedAllocator& instance() {
    static PinnedAllocator& allocator = *new PinnedAllocator;
    return allocator;
  }

  c10::DataPtr allocate(size_t bytes) override {
    if (bytes == 0 || is_forked()) return c10::GetDefaultCPUAllocator()->allocate(bytes);
    runtime::Stream& stream = lazy::session_of(current_device()).device().stream();
    std::shared_ptr<std::byte> block = stream.allocate_pinned(static_cast<int64_t>(bytes));
    void* start = block.get();
    const std::scoped_lock lock(mutex_);
    blocks_.emplace(start, std::move(block));
    return {start, start, [](void* dead) { instance().release(dead); }, c10::kCPU};
  }

  void copy_data(void* to, const void* from, size_t bytes) const override {
    default_copy_data(to, from, bytes);
  }

  std::shared_ptr<const std::byte> find(const void* start) {
    if (is_forked()) return nullptr;
    const std::scoped_lock lock(mutex_);
    const auto found = blocks_.find(start);
    return found == blocks_.end() ? nullptr : found->second;
  }

 private:
  /// An upload that still reads the block has a reference of its own.
  void release(const void* start) {
    if (is_forked()) return;
    const std::scoped_lock lock(mutex_);
    blocks_.erase(start);
  }

  std::mutex mutex_;
  std::unordered_map<const void*, std::shared_ptr<const std::byte>> blocks_;
};

}  // namespace

c10::Allocator* pinned_allocator() { return &PinnedAllocator::instance(); }

std::shared_ptr<const std::byte> pinned_block(const void* start) {
  return PinnedAllocator::instance().find(start);
}

}  // namespace tarry::python
