#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <new>
#include <utility>

namespace tarry::lazy {

/// Keeps the small blocks that a thread frees, for its next step.
///
/// Recording an op makes and drops several objects, thousands of which are alive at once. That is
/// past what malloc caches per thread, and its slow path would take a third of the recording time.
class Recycler {
 public:
  static void* allocate(size_t bytes) {
    if (bytes > kMaxBlock) return ::operator new(bytes);
    Lists& lists = mine();
    Block*& first = lists.first[size_class(bytes)];
    if (first == nullptr) return allocate_fresh(bytes);
    lists.room += rounded(bytes);
    return std::exchange(first, first->next);
  }

  static void deallocate(void* block, size_t bytes) {
    Lists& lists = mine();
    if (bytes > kMaxBlock || lists.room < rounded(bytes)) return ::operator delete(block);
    Block*& first = lists.first[size_class(bytes)];
    first = new (block) Block{.next = first};
    lists.room -= rounded(bytes);
  }

 private:
  static constexpr size_t kGrain = 32;
  static constexpr size_t kMaxBlock = 1024;

  struct Block {
    Block* next;
  };
  struct Lists {
    std::array<Block*, kMaxBlock / kGrain + 1> first;
    /// The bytes that may still be kept. Zero until the thread first allocates, and once it ends.
    size_t room;
  };

  static constexpr size_t size_class(size_t bytes) { return (bytes + kGrain - 1) / kGrain; }
  static constexpr size_t rounded(size_t bytes) { return size_class(bytes) * kGrain; }
  static Lists& mine() {
    static constinit thread_local Lists lists{};
    return lists;
  }
  static void* allocate_fresh(size_t bytes);
};

/// The Recycler as a standard allocator.
template <typename T>
struct Recycled {
  using value_type = T;

  Recycled() = default;
  template <typename U>
  Recycled(const Recycled<U>&) {}

  T* allocate(size_t count) { return static_cast<T*>(Recycler::allocate(count * sizeof(T))); }
  void deallocate(T* block, size_t count) { Recycler::deallocate(block, count * sizeof(T)); }
  friend bool operator==(Recycled, Recycled) { return true; }
};

template <typename T, typename... Args>
std::shared_ptr<T> make_recycled(Args&&... args) {
  return std::allocate_shared<T>(Recycled<T>(), std::forward<Args>(args)...);
}

}  // namespace tarry::lazy
