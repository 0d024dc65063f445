#pragma once

#include <atomic>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace simulator::nccl {

/// How the processes of one communicator hear from each other: by files in a folder.
class Exchange {
 public:
  Exchange(std::filesystem::path folder, int rank, int size)
      : rank(rank), size(size), folder_(std::move(folder)) {}

  /// Every rank's next message. As NCCL does, it waits for ever, unless it is aborted.
  std::optional<std::vector<std::string>> swap(const std::string& own);
  /// Sends and receives that are under way together. As in NCCL, a send ends only when its peer
  /// has received it. It returns what has come from each of `sources`.
  std::optional<std::vector<std::string>> pass(const std::vector<std::pair<int, std::string>>& sent,
                                               const std::vector<int>& sources);
  void abort() { aborted_ = true; }

  const int rank;
  const int size;

 private:
  std::filesystem::path file(int round, int author) const;

  void write(const std::filesystem::path& path, const std::string& text) const;
  /// False if it is aborted first.
  bool wait_until(const std::function<bool()>& holds) const;
  std::optional<std::string> read(const std::filesystem::path& path) const;

  std::filesystem::path folder_;
  /// How many messages have gone from one rank to another, each way.
  std::map<std::pair<int, int>, int> sent_;
  std::map<std::pair<int, int>, int> received_;
  int round_ = 0;
  std::atomic<bool> aborted_ = false;
};

}  // namespace simulator::nccl
