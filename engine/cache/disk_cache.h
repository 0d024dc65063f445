#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "engine/cache/folder.h"
#include "executable/entry.h"
#include "lowering/kernel_cache.h"

namespace tarry::cache {

/// The cache as training sees it. Nothing here throws: a bad entry is a miss, and trouble with the
/// folder is one warning. Any number of threads and processes may share a folder.
class DiskCache final : public KernelStore {
 public:
  explicit DiskCache(CacheSettings settings) : settings_(std::move(settings)) {}

  /// Nothing unless the stored graph is this very graph.
  std::optional<proto::Executable> find(const Request& request);
  void store(const Request& request, const proto::Executable& executable, double compile_seconds);
  /// Counts as a use of the stored entry, for one that was found in memory.
  void keep(const Request& request);

  /// Reads the names in the folder. From then on, may_hold() is false for most of the entries that
  /// were not among them and have not been stored through this.
  void take_stock();
  bool may_hold(const Request& request) const;

  std::optional<std::string> find_kernel(const std::string& kernel) override;
  void store_kernel(const std::string& kernel, const std::string& code) override;

  /// A few stored graphs whose size is closest to that of `request`.
  std::vector<Request> neighbours(const Request& request);

 private:
  /// What `parse` makes of a file, or nothing if it throws.
  template <typename Parse>
  auto read(const std::string& name, Parse parse, bool is_use = true)
      -> std::optional<decltype(parse(""))>;
  void write(const std::string& name, const std::string& contents);
  std::optional<Folder> open();
  void add_to_stock(const std::string& key);
  void warn_once(const std::exception& error);

  CacheSettings settings_;
  std::atomic<bool> warned_ = false;
  /// Whether the removal of abandoned files has been asked for.
  std::atomic<bool> swept_ = false;
  std::mutex mutex_;
  /// How much this process may write before it must measure the folder again.
  int64_t allowance_ = 0;
  std::atomic<bool> has_stock_ = false;
  /// A bit for each key, which some keys share.
  std::array<std::atomic<uint64_t>, 1 << 14> stock_{};
};

Listed listed(const File& file, proto::Summary summary);

/// The graphs whose summary can be read, the most recently used first.
std::vector<Listed> list_graphs(const Folder& folder);

}  // namespace tarry::cache
