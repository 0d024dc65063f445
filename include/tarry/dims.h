#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <iosfwd>
#include <span>
#include <vector>

#include "tarry/export.h"

namespace tarry {

/// Sizes, strides or axes: a short list of integers held in place, so that it never allocates.
class TARRY_API Dims {
 public:
  using value_type = int64_t;
  using iterator = int64_t*;
  using const_iterator = const int64_t*;

  static constexpr size_t kMaxRank = 8;

  Dims() = default;
  Dims(int64_t value) : values_{value}, size_(1) {}
  /// Otherwise libtorch's `x.var(false)` would compile, and mean axis 0.
  Dims(std::same_as<bool> auto) = delete;
  Dims(std::span<const int64_t> values) {
    for (const int64_t value : values) push_back(value);
  }
  Dims(std::initializer_list<int64_t> values) : Dims(std::span(values)) {}
  Dims(const std::vector<int64_t>& values) : Dims(std::span(values)) {}

  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  int64_t* begin() { return values_.data(); }
  int64_t* end() { return begin() + size_; }
  const int64_t* begin() const { return values_.data(); }
  const int64_t* end() const { return begin() + size_; }
  int64_t& operator[](size_t i) { return values_[i]; }
  int64_t operator[](size_t i) const { return values_[i]; }
  int64_t& back() { return values_[size_ - 1]; }
  int64_t back() const { return values_[size_ - 1]; }
  std::vector<int64_t> vec() const { return {begin(), end()}; }

  void push_back(int64_t value) {
    if (size_ == kMaxRank) overflow();
    values_[size_++] = value;
  }

  friend bool operator==(const Dims& a, const Dims& b) {
    if (a.size_ != b.size_) return false;
    for (size_t i = 0; i < a.size_; ++i) {
      if (a[i] != b[i]) return false;
    }
    return true;
  }

 private:
  [[noreturn]] static void overflow();

  std::array<int64_t, kMaxRank> values_{};
  size_t size_ = 0;
};

TARRY_API std::ostream& operator<<(std::ostream& out, const Dims& dims);

}  // namespace tarry
