#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "support/settings.h"
#include "tarry/error.h"

namespace tarry::cache {

/// A file that Tarry made: KEY.graph, KEY.kernel, or one of those that is still being written.
struct File {
  enum class Kind : uint8_t { Graph, Kernel, Partial };

  std::string name;
  Kind kind = Kind::Graph;
  int64_t bytes = 0;
  /// When it was last written or used, in nanoseconds since 1970.
  int64_t used_at = 0;
  /// It has been used again since it was written. Its sticky bit says so.
  bool reused = false;

  std::string key() const { return name.substr(0, name.find('.')); }
};

/// A folder or a file that other users can write to. It may well be whole.
class Refused : public Error {
 public:
  using Error::Error;
};

std::string graph_file(std::string_view key);
std::string kernel_file(std::string_view key);

/// The cache's folder, open and checked. Files are reached through it and never by path, so
/// renaming a folder above it cannot put another in its place. Each call throws with the system's
/// reason.
class Folder {
 public:
  /// Nothing if it does not exist. It throws for one that other users can write to, unless the
  /// settings allow that.
  static std::optional<Folder> open(const CacheSettings& settings);
  /// The same, but a missing one is made, for this user alone.
  static Folder create(const CacheSettings& settings);

  /// At most `limit` bytes. Nothing if there is no such file.
  std::optional<std::string> read(const std::string& name, size_t limit = SIZE_MAX) const;
  /// A reader sees the old file or the new one, never a part.
  void write(const std::string& name, std::string_view contents) const;
  /// Marks it as reused, and as used now, if the file allows that.
  void touch(const std::string& name) const;
  /// False if it was gone already.
  bool remove(const std::string& name) const;

  /// Tarry's own files and no others, the most recently used first.
  std::vector<File> files() const;

  struct Trimmed {
    std::vector<File> removed;
    int64_t bytes_left = 0;
  };
  /// Removes what killed writers left, and then the least recently used until `bytes` are left.
  /// Reused files have three quarters of that to themselves.
  Trimmed trim(int64_t bytes) const;

 private:
  class Descriptor {
   public:
    explicit Descriptor(int number) : number_(number) {}
    Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
    ~Descriptor();
    operator int() const { return number_; }

   private:
    int number_;
  };

  Folder(Descriptor folder, bool shared, bool is_closed)
      : folder_(std::move(folder)), shared_(shared), is_closed_(is_closed) {}

  Descriptor folder_;
  bool shared_;
  /// No other user can reach what is in it, so the modes of its files do not matter.
  bool is_closed_;
};

}  // namespace tarry::cache
