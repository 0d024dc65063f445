#include "python/bridge/pinned_memory.h"

#include <mutex>
#include <unordered_set>

#include <c10/core/impl/alloc_cpu.h>

#include "runtime/process.h"

namespace tarry::python {
namespace {

class PinnedAllocator final : public c10::Allocator {
 public:
  /// Never destroyed, since a tensor may outlive every static.
  static PinnedAllocator& instance() {
    static PinnedAllocator& allocator = *new PinnedAllocator;
    return allocator;
  }

  c10::DataPtr allocate(size_t bytes) override {
    void* block = c10::alloc_cpu(bytes);
    with_blocks([&] { blocks_.insert(block); });
    return {block, block, release, c10::kCPU};
  }

  void copy_data(void* to, const void* from, size_t bytes) const override {
    default_copy_data(to, from, bytes);
  }

  bool holds(const void* block) {
    bool found = false;
    with_blocks([&] { found = blocks_.contains(block); });
    return found;
  }

 private:
  static void release(void* block) {
    instance().with_blocks([&] { instance().blocks_.erase(block); });
    c10::free_cpu(block);
  }

  /// After a fork, a thread that did not come along may hold the lock.
  void with_blocks(const auto& action) {
    if (runtime::is_forked()) return;
    const std::scoped_lock lock(mutex_);
    action();
  }

  std::mutex mutex_;
  std::unordered_set<const void*> blocks_;
};

}  // namespace

c10::Allocator* pinned_allocator() { return &PinnedAllocator::instance(); }
bool is_pinned(const void* block) {
  return block != nullptr && PinnedAllocator::instance().holds(block);
}

}  // namespace tarry::python
