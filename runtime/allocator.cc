#include "runtime/allocator.h"

#include <algorithm>
#include <bit>
#include <functional>
#include <optional>
#include <span>
#include <utility>

#include "graph/fail.h"
#include "runtime/device_error.h"

namespace tarry::runtime {
namespace {

constexpr int64_t kSmallestBlock = 64;
/// The cache may hold this much more than was ever in use at once.
constexpr int64_t kCacheSlack = int64_t{64} << 20;

/// Sixteen classes to each doubling, so that close sizes share blocks and waste at most 1/16.
int64_t size_class(int64_t bytes) {
  const auto floor = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(bytes)));
  const int64_t step = std::max(kSmallestBlock, floor / 16);
  return (bytes + step - 1) / step * step;
}

/// The bytes that blocks of this much in all are sure to hold.
int64_t without_rounding(int64_t block_bytes) { return block_bytes - block_bytes / 17; }

/// Takes the lowest block that is accepted out of a heap.
std::optional<Block> pop_lowest(std::vector<Block>& heap, const BlockFilter& accepts) {
  std::optional<Block> found;
  // The blocks that are turned down gather past the heap's end, and then join it again.
  size_t size = heap.size();
  while (size > 0 && !found) {
    std::ranges::pop_heap(std::span(heap).first(size--), std::greater(), &Block::data);
    if (accepts && !accepts(heap[size])) continue;
    found = std::move(heap[size]);
    heap.erase(heap.begin() + size);
  }
  while (size < heap.size()) {
    std::ranges::push_heap(std::span(heap).first(++size), std::greater(), &Block::data);
  }
  return found;
}

}  // namespace

Allocator::~Allocator() {
  retire_arenas();
  empty_cache();
}

Block Allocator::allocate(int64_t bytes, int stream, const BlockFilter& accepts) {
  if (bytes == 0) return {};
  const std::scoped_lock lock(mutex_);
  check_room_for(bytes);
  Block block = take(pools_[stream], size_class(bytes), accepts);
  stats_.allocated += bytes;
  stats_.peak = std::max(stats_.peak, stats_.allocated);
  return block;
}

void Allocator::deallocate(Block block, int64_t bytes, int stream) {
  if (bytes == 0) return;
  const std::scoped_lock lock(mutex_);
  give_back(pools_[stream], std::move(block), size_class(bytes));
  stats_.allocated -= bytes;
}

Allocator::Loan Allocator::arena(int64_t bytes, int stream) {
  const std::scoped_lock lock(mutex_);
  check_room_for(bytes);
  Pool& pool = pools_[stream];
  if (bytes > pool.arena_bytes) {
    retire_arena(pool);
    pool.arena = take(pool, size_class(bytes));
    pool.arena_bytes = size_class(bytes);
  }
  stats_.peak = std::max(stats_.peak, stats_.allocated + bytes);
  return {pool.arena, pool.is_lent};
}

Block Allocator::take(Pool& pool, int64_t block_bytes, const BlockFilter& accepts) {
  if (std::optional<Block> cached = pop_lowest(pool.cache[block_bytes], accepts)) {
    cached_bytes_ -= block_bytes;
    return std::move(*cached);
  }
  // Sizes that keep changing would otherwise leave a block of each behind.
  if (cached_bytes_ > most_in_use_ + kCacheSlack) empty_cache();
  if (without_rounding(stats_.reserved + block_bytes) - kCacheSlack > limit_) empty_cache();
  const auto from_system = [&] {
    return stats_.reserved + block_bytes <= capacity_ ? memory_.allocate(block_bytes) : nullptr;
  };
  std::byte* block = from_system();
  if (block == nullptr) {
    retire_arenas();
    empty_cache();
    block = from_system();
  }
  if (block == nullptr) {
    find_ceiling();
    refuse(block_bytes);
  }
  stats_.reserved += block_bytes;
  stats_.peak_reserved = std::max(stats_.peak_reserved, stats_.reserved);
  ++stats_.system_allocations;
  most_in_use_ = std::max(most_in_use_, stats_.reserved - cached_bytes_);
  return {.data = block};
}

void Allocator::give_back(Pool& pool, Block block, int64_t block_bytes) {
  std::vector<Block>& blocks = pool.cache[block_bytes];
  blocks.push_back(std::move(block));
  std::ranges::push_heap(blocks, std::greater(), &Block::data);
  cached_bytes_ += block_bytes;
}

void Allocator::check_within_limit(int64_t bytes) const {
  const std::scoped_lock lock(mutex_);
  if (bytes > std::min(limit_, capacity_)) refuse(bytes);
}

void Allocator::check_room_for(int64_t bytes) const {
  if (bytes > 0 && bytes > limit_ - stats_.allocated) refuse(bytes);
}

void Allocator::refuse(int64_t bytes) const {
  // Accelerate knows the error by the words " out of memory.", with the space and the full stop.
  throw OutOfMemory(fmt::format(
      "the device is out of memory. It was asked for {} bytes while tensors hold {} of {}", bytes,
      stats_.allocated, std::min(limit_, capacity_)));
}

void Allocator::retire_arena(Pool& pool) {
  if (pool.arena_bytes > 0)
    give_back(pool, std::exchange(pool.arena, {}), std::exchange(pool.arena_bytes, 0));
}

void Allocator::retire_arenas() {
  for (auto& [stream, pool] : pools_) {
    if (!pool.is_lent) retire_arena(pool);
  }
}

void Allocator::empty_cache() {
  std::vector<std::byte*> blocks;
  for (const auto& [stream, pool] : pools_) {
    for (const auto& [bytes, list] : pool.cache)
      std::ranges::transform(list, std::back_inserter(blocks), &Block::data);
  }
  if (!blocks.empty()) memory_.release(blocks);
  for (auto& [stream, pool] : pools_) pool.cache.clear();
  stats_.reserved -= cached_bytes_;
  cached_bytes_ = 0;
}

void Allocator::release_cache() {
  const std::scoped_lock lock(mutex_);
  ceiling_ = INT64_MAX;
  retire_arenas();
  empty_cache();
}

MemoryStats Allocator::stats() const {
  const std::scoped_lock lock(mutex_);
  return stats_;
}

void Allocator::reset_peak() {
  const std::scoped_lock lock(mutex_);
  stats_.peak = stats_.allocated;
  stats_.peak_reserved = stats_.reserved;
}

int64_t Allocator::capacity() const {
  const std::scoped_lock lock(mutex_);
  return capacity_;
}

void Allocator::set_capacity(int64_t bytes) {
  const std::scoped_lock lock(mutex_);
  capacity_ = bytes;
}

int64_t Allocator::limit() const {
  const std::scoped_lock lock(mutex_);
  return std::min(limit_, capacity_);
}

void Allocator::find_ceiling() {
  if (const std::optional<int64_t> left = memory_.available()) ceiling_ = stats_.reserved + *left;
}

int64_t Allocator::room() {
  constexpr int kCallsToAskAgain = 64;
  const std::scoped_lock lock(mutex_);
  if (ceiling_ < capacity_ && ++calls_under_ceiling_ % kCallsToAskAgain == 0) find_ceiling();
  int64_t in_tensors = stats_.reserved - cached_bytes_;
  for (const auto& [stream, pool] : pools_) in_tensors -= pool.arena_bytes;
  return std::min(limit_ - stats_.allocated,
                  without_rounding(std::min(capacity_, ceiling_) - in_tensors));
}

void Allocator::set_limit(int64_t bytes) {
  const std::scoped_lock lock(mutex_);
  limit_ = bytes;
}

}  // namespace tarry::runtime
