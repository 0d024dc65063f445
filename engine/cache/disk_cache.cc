#include "engine/cache/disk_cache.h"

#include <algorithm>
#include <filesystem>

#include "executable/envelope.h"
#include "graph/fail.h"
#include "support/background.h"
#include "support/partial_name.h"
#include "support/warning.h"

namespace tarry::cache {
namespace {

/// A process writes at most this share of the bound between two looks at what the others wrote.
constexpr int64_t kUnmeasuredShare = 16;
constexpr size_t kNeighbours = 8;

struct Bit {
  size_t word;
  uint64_t mask;
};

Bit bit_of(const std::string& key, size_t word_count) {
  const size_t hash = std::hash<std::string>()(key);
  return {.word = hash / 64 % word_count, .mask = uint64_t{1} << hash % 64};
}

/// A trim does this too, but only a write trims, and a warm cache has none. Reading just the names
/// first saves asking for the status of every file.
void remove_abandoned(const CacheSettings& settings) try {
  const std::optional<Folder> folder = Folder::open(settings);
  if (!folder) return;
  for (const std::filesystem::path& file : std::filesystem::directory_iterator(settings.folder)) {
    if (!stem_of_partial(file.filename().string())) continue;
    folder->trim(INT64_MAX);
    return;
  }
} catch (const std::exception&) {
  // The lookup that asked for this meets the same fault of the folder, and gives the one warning.
  return;
}

}  // namespace

void DiskCache::warn_once(const std::exception& error) {
  if (warned_.exchange(true)) return;
  warn("compiled graphs are not being kept in {}: {}", settings_.folder, error.what());
}

std::optional<Folder> DiskCache::open() try {
  return Folder::open(settings_);
} catch (const Error& error) {
  warn_once(error);
  return std::nullopt;
}

template <typename Parse>
auto DiskCache::read(const std::string& name, Parse parse, bool is_use)
    -> std::optional<decltype(parse(""))> try {
  const std::optional<Folder> folder = open();
  const std::optional<std::string> file = folder ? folder->read(name) : std::nullopt;
  if (!file) return std::nullopt;
  auto parsed = parse(*file);
  if (is_use && !settings_.read_only) folder->touch(name);
  return parsed;
} catch (const Refused& error) {
  warn_once(error);
  return std::nullopt;
} catch (const std::exception&) {
  return std::nullopt;
}

void DiskCache::write(const std::string& name, const std::string& contents) try {
  const int64_t bound = settings_.max_bytes;
  const int64_t headroom = bound / kUnmeasuredShare;
  if (settings_.read_only) return;
  if (std::ssize(contents) > bound - headroom)
    fail("an entry of {} bytes does not fit in TARRY_CACHE_SIZE", contents.size());
  const Folder folder = Folder::create(settings_);
  const std::scoped_lock lock(mutex_);
  // Room is made first, which may also be what a full disk needs.
  if (allowance_ < std::ssize(contents)) {
    folder.trim(bound - headroom - std::ssize(contents));
    allowance_ = headroom + std::ssize(contents);
  }
  allowance_ -= std::ssize(contents);
  folder.write(name, contents);
} catch (const std::exception& error) {
  warn_once(error);
}

std::optional<proto::Executable> DiskCache::find(const Request& request) {
  if (!settings_.read_only && !swept_.exchange(true))
    Background::for_disk().post([settings = settings_] { remove_abandoned(settings); });
  const std::string key = request.key();
  std::optional<Entry> entry =
      read(graph_file(key), [&](std::string_view file) { return Entry::parse(key, file); });
  if (!entry || entry->request.graph != request.graph ||
      entry->request.recipe.SerializeAsString() != request.recipe.SerializeAsString()) {
    return std::nullopt;
  }
  return std::move(entry->executable);
}

void DiskCache::store(const Request& request, const proto::Executable& executable,
                      double compile_seconds) {
  const std::string key = request.key();
  add_to_stock(key);
  write(graph_file(key), serialize(request, executable, compile_seconds));
}

void DiskCache::keep(const Request& request) {
  const std::optional<Folder> folder = settings_.read_only ? std::nullopt : open();
  if (folder) folder->touch(graph_file(request.key()));
}

void DiskCache::add_to_stock(const std::string& key) {
  const Bit bit = bit_of(key, stock_.size());
  stock_[bit.word] |= bit.mask;
}

void DiskCache::take_stock() try {
  if (has_stock_) return;
  if (const std::optional<Folder> folder = open()) {
    for (const File& file : folder->files()) add_to_stock(file.key());
  }
  has_stock_ = true;
} catch (const Error& error) {
  warn_once(error);
}

bool DiskCache::may_hold(const Request& request) const {
  const Bit bit = bit_of(request.key(), stock_.size());
  return !has_stock_ || (stock_[bit.word] & bit.mask) != 0;
}

std::optional<std::string> DiskCache::find_kernel(const std::string& kernel) {
  const std::string key = kernel_key(kernel);
  return read(kernel_file(key), [&](std::string_view file) { return parse_kernel(key, file); });
}

void DiskCache::store_kernel(const std::string& kernel, const std::string& code) {
  const std::string key = kernel_key(kernel);
  write(kernel_file(key), serialize_kernel(key, code));
}

std::vector<Request> DiskCache::neighbours(const Request& request) {
  std::vector<Listed> listed;
  try {
    if (const std::optional<Folder> folder = open()) listed = list_graphs(*folder);
  } catch (const Error& error) {
    warn_once(error);
  }
  const std::string hash = request.graph.hash().hex();
  std::ranges::sort(listed, {}, [&](const Listed& each) {
    return std::tuple(each.summary.graph_hash() != hash,
                      std::abs(each.summary.node_count() - request.graph.size()), -each.used_at);
  });
  std::vector<Request> found;
  for (size_t i = 0; i < std::min(listed.size(), kNeighbours); ++i) {
    const std::string& key = listed[i].key;
    const auto parse = [&](std::string_view contents) { return Entry::parse(key, contents); };
    if (std::optional<Entry> entry = read(graph_file(key), parse, /*is_use=*/false))
      found.push_back(std::move(entry->request));
  }
  return found;
}

Listed listed(const File& file, proto::Summary summary) {
  return {.key = file.key(),
          .bytes = file.bytes,
          .used_at = file.used_at,
          .summary = std::move(summary)};
}

std::vector<Listed> list_graphs(const Folder& folder) {
  std::vector<Listed> graphs;
  for (const File& file : folder.files()) {
    if (file.kind != File::Kind::Graph) continue;
    try {
      const std::optional<std::string> start = folder.read(file.name, kMaxSummaryEnd);
      if (start) graphs.push_back(listed(file, parse_summary(file.key(), *start)));
    } catch (const Refused&) {
      throw;
    } catch (const Error&) {
      continue;
    }
  }
  return graphs;
}

}  // namespace tarry::cache
