#pragma once

#include <cstdint>
#include <iterator>
#include <random>

namespace tarry::test {

/// Choices that are the same with any standard library.
class Dice {
 public:
  explicit Dice(uint64_t seed = 0) : random_(seed) {}

  uint64_t bits() { return random_(); }
  int64_t below(int64_t bound) { return static_cast<int64_t>(random_() % bound); }
  bool one_in(int64_t count) { return below(count) == 0; }
  template <typename Choices>
  auto pick(const Choices& choices) {
    return choices[below(std::ssize(choices))];
  }

 private:
  std::mt19937_64 random_;
};

}  // namespace tarry::test
