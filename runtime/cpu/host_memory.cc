#include "runtime/cpu/host_memory.h"

#include <algorithm>
#include <cstdlib>
#include <fstream>

#include <sys/mman.h>
#include <unistd.h>

namespace tarry::runtime::cpu {
namespace {

/// DLPack asks for this, so a lent tensor needs no offset unless it is a view.
constexpr int64_t kAlignment = 256;
constexpr int64_t kHugePage = int64_t{2} << 20;

}  // namespace

std::shared_ptr<Executor> HostMemory::add_executor(int stream) {
  const std::scoped_lock lock(mutex_);
  return executors_.emplace_back(std::make_shared<Executor>(stream));
}

std::byte* HostMemory::allocate(int64_t bytes) {
  const bool huge = bytes >= kHugePage;
  void* block = nullptr;
  if (posix_memalign(&block, huge ? kHugePage : kAlignment, bytes) != 0) return nullptr;
  // A matmul walks columns, which on small pages is a TLB miss for every row.
  if (huge) madvise(block, bytes, MADV_HUGEPAGE);
  return static_cast<std::byte*>(block);
}

void HostMemory::release(const std::vector<std::byte*>& blocks) {
  const std::scoped_lock lock(mutex_);
  for (const auto& executor : executors_) executor->wait(executor->last_ticket());
  for (std::byte* block : blocks) std::free(block);
}

int64_t host_capacity() {
  int64_t bytes = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  for (const char* path :
       {"/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"}) {
    if (int64_t limit = 0; std::ifstream(path) >> limit) bytes = std::min(bytes, limit);
  }
  return bytes;
}

}  // namespace tarry::runtime::cpu
