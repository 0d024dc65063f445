#include "tests/simulator/nccl/exchange.h"

#include <chrono>
#include <fstream>
#include <thread>

#include <fmt/core.h>

namespace simulator::nccl {

namespace fs = std::filesystem;

fs::path Exchange::file(int round, int author) const {
  return folder_ / fmt::format("{}.{}", round, author);
}

std::optional<std::vector<std::string>> Exchange::swap(const std::string& own) {
  const int round = round_++;
  const fs::path draft = file(-1, rank);
  std::ofstream(draft, std::ios::binary) << own;
  fs::rename(draft, file(round, rank));

  std::vector<std::string> messages;
  for (int author = 0; author < size; ++author) {
    while (!fs::exists(file(round, author))) {
      if (aborted_) return std::nullopt;
      std::this_thread::sleep_for(std::chrono::microseconds(200));
    }
    std::string& message = messages.emplace_back(fs::file_size(file(round, author)), '\0');
    std::ifstream(file(round, author), std::ios::binary).read(message.data(), std::ssize(message));
  }
  // Every rank has written this round, and so has read the one before.
  if (round > 0) fs::remove(file(round - 1, rank));
  return messages;
}

}  // namespace simulator::nccl
