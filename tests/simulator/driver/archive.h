#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

namespace simulator {

/// Files under the hash of what they belong to, which any number of processes may share.
class Archive {
 public:
  explicit Archive(std::filesystem::path folder) : folder_(std::move(folder)) {}

  /// The PTX that went into each cubin. A program may load a cubin that an earlier process made.
  static Archive of_ptx();

  void file(uint64_t hash, std::string_view contents) const;
  std::optional<std::string> find(uint64_t hash) const;

 private:
  std::filesystem::path path_of(uint64_t hash) const;

  std::filesystem::path folder_;
};

}  // namespace simulator
