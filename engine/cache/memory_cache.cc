#include "engine/cache/memory_cache.h"

#include <algorithm>
#include <iterator>
#include <utility>

namespace tarry::engine {
namespace {

constexpr int64_t kMaxPassing = 256;
constexpr int64_t kMaxMet = 4096;
/// More graphs than a training step has, and fewer than the lengths of a generated text.
constexpr int64_t kLongestGapInStreak = 48;

/// An estimate, with allowances for what the message does not show: the graph, and linked pages.
int64_t bytes_of(const MemoryCache::Entry& entry) {
  constexpr int64_t kBytesPerNode = 64;
  constexpr int64_t kBytesPerStep = 1024;
  constexpr int64_t kBytesPerKernel = int64_t{16} << 10;
  const proto::Executable& message = entry.executable->message();
  int64_t bytes =
      kBytesPerNode * entry.request->graph.size() + kBytesPerStep * message.steps_size();
  for (const auto& kernel : message.kernels()) bytes += kBytesPerKernel + std::ssize(kernel.code());
  return bytes;
}

}  // namespace

MemoryCache::MemoryCache(int64_t bytes)
    : passing_(bytes / 4),
      steady_(bytes - bytes / 4),
      met_(kMaxMet),
      least_passing_bytes_(bytes / 4 / kMaxPassing) {}

MemoryCache::Entry* MemoryCache::find(const graph::Hash& hash, const graph::Graph& graph) {
  Entry* entry = steady_.find(hash);
  if (Entry* passing = entry == nullptr ? passing_.find(hash) : nullptr) {
    entry = &steady_.insert(hash, *passing, bytes_of(*passing));
    passing_.remove(hash);
  }
  if (entry == nullptr || entry->request->graph != graph) return nullptr;
  ++entry->hits;
  entry->streak = ++clock_ - entry->last_use <= kLongestGapInStreak ? entry->streak + 1 : 0;
  entry->last_use = clock_;
  return entry;
}

void MemoryCache::insert(const graph::Hash& hash, Entry entry) {
  entry.last_use = ++clock_;
  const int64_t bytes = bytes_of(entry);
  if (met_.find(hash) != nullptr) {
    passing_.remove(hash);
    steady_.insert(hash, std::move(entry), bytes);
  } else {
    met_.insert(hash, true, 1);
    passing_.insert(hash, std::move(entry), std::max(bytes, least_passing_bytes_));
  }
}

std::vector<const cache::Request*> MemoryCache::recent(size_t count) const {
  std::vector<const Entry*> entries = steady_.recent(count);
  std::ranges::copy(passing_.recent(count), std::back_inserter(entries));
  std::ranges::sort(entries, std::greater(), &Entry::last_use);
  std::vector<const cache::Request*> requests(std::min(count, entries.size()));
  for (size_t i = 0; i < requests.size(); ++i) requests[i] = entries[i]->request.get();
  return requests;
}

}  // namespace tarry::engine
