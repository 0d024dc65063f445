#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <span>
#include <type_traits>
#include <utility>

namespace tarry::graph {

/// A vector of plain data that can grow by several elements at once, with one test of its capacity
/// and nothing initialised. Recording an op is mostly such appends, of two or three elements each.
template <typename T>
  requires std::is_trivial_v<T>
class FlatArray {
 public:
  FlatArray() = default;
  FlatArray(const FlatArray& other) { std::ranges::copy(other.view(), extend(other.size())); }
  FlatArray(FlatArray&& other) noexcept { swap(other); }
  FlatArray& operator=(FlatArray other) noexcept {
    swap(other);
    return *this;
  }

  size_t size() const { return end_ - data_.get(); }
  const T* data() const { return data_.get(); }
  std::span<const T> view() const { return {data_.get(), end_}; }
  const T& operator[](size_t i) const { return data_[i]; }
  T& operator[](size_t i) { return data_[i]; }
  T& back() { return end_[-1]; }

  /// Returns the first of `count` new elements, which the caller must write.
  [[gnu::always_inline]] T* extend(size_t count) {
    if (count > static_cast<size_t>(limit_ - end_)) [[unlikely]]
      grow(count);
    return std::exchange(end_, end_ + count);
  }

  /// `values` must not lie in this array.
  [[gnu::always_inline]] void append(std::span<const T> values) {
    T* to = extend(values.size());
    // For so few elements, a plain loop is quicker than a vector loop's set-up or a call of memcpy.
#pragma clang loop vectorize(disable) interleave(disable) unroll(disable)
    for (const T& value : values) *to++ = value;
  }

  /// Keeps its memory.
  void clear() { end_ = data_.get(); }

 private:
  [[gnu::cold, gnu::noinline]] void grow(size_t more) {
    const size_t used = size();
    const size_t capacity = std::max(2 * used, used + more);
    auto larger = std::make_unique_for_overwrite<T[]>(capacity);
    std::ranges::copy(view(), larger.get());
    data_ = std::move(larger);
    end_ = data_.get() + used;
    limit_ = data_.get() + capacity;
  }

  void swap(FlatArray& other) noexcept {
    std::swap(data_, other.data_);
    std::swap(end_, other.end_);
    std::swap(limit_, other.limit_);
  }

  std::unique_ptr<T[]> data_;
  T* end_ = nullptr;
  T* limit_ = nullptr;
};

}  // namespace tarry::graph
