#pragma once

#include <atomic>
#include <filesystem>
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
  void abort() { aborted_ = true; }

  const int rank;
  const int size;

 private:
  std::filesystem::path file(int round, int author) const;

  std::filesystem::path folder_;
  int round_ = 0;
  std::atomic<bool> aborted_ = false;
};

}  // namespace simulator::nccl
