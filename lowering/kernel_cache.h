#pragma once

#include <cstdint>
#include <mutex>
#include <optional>
#include <string>

#include "executable/kernel_store.h"
#include "support/lru_cache.h"

namespace tarry::lowering {

/// The most recently used kernels, in memory. Any number of compilers may share one.
class KernelCache final : public KernelStore {
 public:
  std::optional<std::string> find_kernel(const std::string& hash) override {
    const std::scoped_lock lock(mutex_);
    const std::string* code = kernels_.find(hash);
    return code != nullptr ? std::optional(*code) : std::nullopt;
  }

  void store_kernel(const std::string& hash, const std::string& code) override {
    const std::scoped_lock lock(mutex_);
    if (kernels_.find(hash) == nullptr) kernels_.insert(hash, code, std::ssize(code));
  }

 private:
  static constexpr int64_t kMaxBytes = int64_t{64} << 20;

  std::mutex mutex_;
  LruCache<std::string, std::string> kernels_{kMaxBytes};
};

/// The kernels of some compiles, by where their code came from.
struct KernelCounts {
  int64_t kernel_memory_hits = 0;
  int64_t kernel_disk_hits = 0;
  int64_t kernel_compiles = 0;
};

}  // namespace tarry::lowering
