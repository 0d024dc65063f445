#include "runtime/cuda/pinned_memory.h"

#include "runtime/buffer.h"
#include "runtime/cpu/host_memory.h"

namespace tarry::runtime::cuda {
namespace {

class PinnedMemory final : public Memory {
 public:
  explicit PinnedMemory(CUdevice device) : context_(device) {}

  std::byte* allocate(int64_t bytes) override {
    const Context::Current current(context_);
    void* block = nullptr;
    const bool has_room = driver().cuMemHostAlloc.unless(CUDA_ERROR_OUT_OF_MEMORY, &block, bytes,
                                                         CU_MEMHOSTALLOC_PORTABLE);
    return has_room ? static_cast<std::byte*>(block) : nullptr;
  }

  // An upload holds its source until it has ended, so no queued work can touch these.
  void release(const std::vector<std::byte*>& blocks) override {
    const Context::Current current(context_);
    for (std::byte* block : blocks) clean_up([&] { driver().cuMemFreeHost(block); });
  }

  int64_t capacity() const override { return cpu::host_capacity(); }

 private:
  Context context_;
};

}  // namespace

std::shared_ptr<std::byte> allocate_page_locked(const Context& context, int64_t bytes) {
  // These are never destroyed, since a block may outlive every static.
  static Memory& memory = *new PinnedMemory(context.device());
  static Allocator& allocator = *new Allocator(memory);
  const auto block = std::make_shared<Buffer>(allocator, bytes);
  return {block, block->data()};
}

}  // namespace tarry::runtime::cuda
