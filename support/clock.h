#pragma once

#include <chrono>
#include <cstdint>

namespace tarry {

/// In seconds, on a clock that never goes back.
inline double now() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

/// Something that happened a number of times, and took time.
struct Timed {
  int64_t count = 0;
  double seconds = 0;

  void add(double more_seconds) { *this += {.count = 1, .seconds = more_seconds}; }
  Timed& operator+=(const Timed& other) {
    count += other.count;
    seconds += other.seconds;
    return *this;
  }
};

}  // namespace tarry
