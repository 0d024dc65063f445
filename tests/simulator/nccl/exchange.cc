#include "tests/simulator/nccl/exchange.h"

#include <algorithm>
#include <chrono>
#include <fstream>
#include <thread>

#include <fmt/core.h>

namespace simulator::nccl {

namespace fs = std::filesystem;

fs::path Exchange::file(int round, int author) const {
  return folder_ / fmt::format("{}.{}", round, author);
}

void Exchange::write(const fs::path& path, const std::string& text) const {
  const fs::path draft = file(-1, rank);
  std::ofstream(draft, std::ios::binary) << text;
  fs::rename(draft, path);
}

bool Exchange::wait_until(const std::function<bool()>& holds) const {
  while (!holds()) {
    if (aborted_) return false;
    std::this_thread::sleep_for(std::chrono::microseconds(200));
  }
  return true;
}

std::optional<std::string> Exchange::read(const fs::path& path) const {
  if (!wait_until([&] { return fs::exists(path); })) return std::nullopt;
  std::string text(fs::file_size(path), '\0');
  std::ifstream(path, std::ios::binary).read(text.data(), std::ssize(text));
  return text;
}

std::optional<std::vector<std::string>> Exchange::pass(
    const std::vector<std::pair<int, std::string>>& sent, const std::vector<int>& sources) {
  const auto next = [&](auto& counts, int from, int to) {
    return folder_ / fmt::format("{}-{}.{}", from, to, counts[{from, to}]++);
  };
  std::vector<fs::path> written;
  for (const auto& [peer, text] : sent) write(written.emplace_back(next(sent_, rank, peer)), text);
  std::vector<std::string> messages;
  for (const int peer : sources) {
    const fs::path path = next(received_, peer, rank);
    const std::optional<std::string> text = read(path);
    if (!text) return std::nullopt;
    messages.push_back(*text);
    fs::remove(path);
  }
  const auto is_there = [](const fs::path& path) { return fs::exists(path); };
  if (!wait_until([&] { return std::ranges::none_of(written, is_there); })) return std::nullopt;
  return messages;
}

std::optional<std::vector<std::string>> Exchange::swap(const std::string& own) {
  const int round = round_++;
  write(file(round, rank), own);
  std::vector<std::string> messages;
  for (int author = 0; author < size; ++author) {
    const std::optional<std::string> text = read(file(round, author));
    if (!text) return std::nullopt;
    messages.push_back(*text);
  }
  // Every rank has written this round, and so has read the one before.
  if (round > 0) fs::remove(file(round - 1, rank));
  return messages;
}

}  // namespace simulator::nccl
