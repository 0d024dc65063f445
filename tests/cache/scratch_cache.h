#pragma once

#include <filesystem>
#include <fstream>
#include <sstream>
#include <string>
#include <vector>

#include <gmock/gmock.h>
#include <nlohmann/json.hpp>

#include "support/background.h"
#include "tests/inspection.h"
#include "tests/scratch_folder.h"

namespace tarry::test {

namespace fs = std::filesystem;

inline std::string contents_of(const fs::path& file) {
  std::ostringstream text;
  text << std::ifstream(file).rdbuf();
  return text.str();
}

/// What `action` prints to standard error.
template <typename Action>
std::string messages_of(const Action& action) {
  testing::internal::CaptureStderr();
  action();
  Background::finish_both();
  return testing::internal::GetCapturedStderr();
}

/// Gives the session an empty cache on disk.
class ScratchCache : public FreshSession {
 protected:
  ScratchCache() { restart(); }
  ~ScratchCache() override {
    set_donation(true);
    Background::finish_both();
  }

  /// Forgets the executables in memory, as a new process would have.
  void restart(bool donate = true, bool explain = false) {
    start_counting();
    Background::finish_both();
    restart_engine({.options = {.donate = donate},
                    .disk = std::make_shared<cache::DiskCache>(settings_),
                    .explain = explain});
  }

  std::vector<fs::path> files(const std::string& extension) const {
    Background::finish_both();
    std::vector<fs::path> found;
    for (const fs::path& file : fs::directory_iterator(folder_)) {
      if (file.extension() == extension) found.push_back(file);
    }
    return found;
  }

  int64_t bytes_on_disk() const {
    int64_t bytes = 0;
    for (const auto& file : fs::directory_iterator(folder_))
      bytes += static_cast<int64_t>(file.file_size());
    return bytes;
  }

  ScratchFolder scratch_;
  fs::path root_ = scratch_.path();
  fs::path folder_ = root_ / "cache";
  CacheSettings settings_{.folder = folder_};
  Cache cache_{folder_};
};

}  // namespace tarry::test
