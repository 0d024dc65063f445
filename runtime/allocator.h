#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <unordered_map>
#include <vector>

namespace tarry::runtime {

/// A device's memory as its driver or the system hands it out.
class Memory {
 public:
  virtual ~Memory() = default;
  /// Null if there is none left.
  virtual std::byte* allocate(int64_t bytes) = 0;
  /// Waits until no queued work can touch the blocks, then frees them.
  virtual void release(const std::vector<std::byte*>& blocks) = 0;
  virtual int64_t capacity() const = 0;
  /// What it could still hand out, if it can tell. Other programs may hold some of its capacity.
  virtual std::optional<int64_t> available() const { return std::nullopt; }
};

/// A piece of work on a stream. A stream numbers its work in order, and the number is its *ticket*.
struct Mark {
  int stream = 0;
  uint64_t ticket = 0;
};

struct Block {
  std::byte* data = nullptr;
  /// The last use by each stream but its own. Whoever writes to it waits for them.
  std::vector<Mark> uses_by_other_streams;
};

/// Says whether a cached block will do. An empty one takes any.
using BlockFilter = std::function<bool(const Block&)>;

struct MemoryStats {
  /// Held by tensors.
  int64_t allocated = 0;
  /// The most that tensors and a running step's arena held together.
  int64_t peak = 0;
  /// Taken from the system: allocated, cached or kept for the arena.
  int64_t reserved = 0;
  int64_t peak_reserved = 0;
  int64_t system_allocations = 0;
};

/// Keeps freed blocks for reuse, by size class.
///
/// A block is free as soon as the last work that uses it is *queued*: it goes back to the stream
/// that took it, whose later work alone can touch it. The lowest address goes out first, so a loop
/// soon gets the same blocks at every turn, which a captured step needs.
class Allocator {
 public:
  explicit Allocator(Memory& memory) : memory_(memory), capacity_(memory.capacity()) {}
  ~Allocator();
  Allocator(const Allocator&) = delete;
  Allocator& operator=(const Allocator&) = delete;

  /// Throws if the bytes cannot be had even after emptying the cache.
  Block allocate(int64_t bytes, int stream, const BlockFilter& accepts = {});
  void deallocate(Block block, int64_t bytes, int stream);

  /// Throws as allocate() would if not even an empty device has that many bytes.
  void check_within_limit(int64_t bytes) const;

  /// A stream's arena, which is not released while this lives. Until a step is queued, no wait for
  /// the device covers it, and another thread may be emptying the cache.
  class Loan {
   public:
    Loan(const Block& block, std::atomic<bool>& is_lent) : block_(block), is_lent_(is_lent) {
      is_lent_.store(true, std::memory_order_relaxed);
    }
    ~Loan() { is_lent_.store(false, std::memory_order_release); }
    Loan(const Loan&) = delete;
    Loan& operator=(const Loan&) = delete;

    const Block* operator->() const { return &block_; }

   private:
    const Block& block_;
    std::atomic<bool>& is_lent_;
  };

  /// Scratch memory for the step about to be queued, shared with every other step of the stream.
  /// It counts toward the peak at this size, and not at all between steps. A stream has one loan
  /// at a time.
  Loan arena(int64_t bytes, int stream);

  /// Gives back to the device all that no tensor or loan holds. Any thread may call it.
  void release_cache();

  MemoryStats stats() const;
  void reset_peak();

  /// The most that may be reserved. It starts at the memory's.
  int64_t capacity() const;
  void set_capacity(int64_t bytes);
  /// The most that the peak may reach. It is never more than the capacity.
  int64_t limit() const;
  void set_limit(int64_t bytes);
  /// What a step can count on for its new buffers and its arena.
  int64_t room();

 private:
  /// One stream's free memory.
  struct Pool {
    /// Each size class is a heap.
    std::unordered_map<int64_t, std::vector<Block>> cache;
    Block arena;
    int64_t arena_bytes = 0;
    std::atomic<bool> is_lent = false;
  };

  Block take(Pool& pool, int64_t block_bytes, const BlockFilter& accepts = {});
  void give_back(Pool& pool, Block block, int64_t block_bytes);
  void find_ceiling();
  void check_room_for(int64_t bytes) const;
  [[noreturn]] void refuse(int64_t bytes) const;
  void retire_arena(Pool& pool);
  void retire_arenas();
  void empty_cache();

  Memory& memory_;
  mutable std::mutex mutex_;
  std::map<int, Pool> pools_;
  int64_t cached_bytes_ = 0;
  int64_t most_in_use_ = 0;
  int64_t capacity_;
  int64_t limit_ = INT64_MAX;
  /// The most that other programs let it reserve. It is asked for once a block has been refused.
  int64_t ceiling_ = INT64_MAX;
  int64_t calls_under_ceiling_ = 0;
  MemoryStats stats_;
};

}  // namespace tarry::runtime
