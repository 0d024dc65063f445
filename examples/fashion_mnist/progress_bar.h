#pragma once

#include <cstdint>
#include <cstdio>
#include <string>
#include <utility>

#include <fmt/format.h>
#include <unistd.h>

namespace fashion_mnist {

/// A bar on stderr, if that is a terminal.
class ProgressBar {
 public:
  ProgressBar(std::string label, int64_t total, bool speaks)
      : label_(std::move(label)), total_(total), speaks_(speaks) {}

  void advance() {
    const int64_t filled = kWidth * ++done_ / total_;
    if (!visible_ || filled == std::exchange(filled_, filled)) return;
    fmt::print(stderr, "\r{} [{:<{}}] {}/{}", label_, std::string(filled, '#'), kWidth, done_,
               total_);
  }

  /// Replaces the bar by a line on stdout.
  void finish(const std::string& summary) const {
    if (!speaks_) return;
    if (visible_) fmt::print(stderr, "\r\033[K");
    fmt::print("{}  {}\n", label_, summary);
    std::fflush(stdout);
  }

 private:
  static constexpr int64_t kWidth = 40;

  std::string label_;
  int64_t total_;
  bool speaks_;
  int64_t done_ = 0;
  int64_t filled_ = -1;
  bool visible_ = speaks_ && isatty(STDERR_FILENO) != 0;
};

}  // namespace fashion_mnist
