#pragma once

#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <memory>

namespace tarry::lazy {

/// Throws with the system's reason, unless a call of it succeeded.
void check_system(bool succeeded);

/// An open file, whose calls throw with the system's reason.
class File {
 public:
  File(const std::filesystem::path& path, const char* mode);

  int descriptor() const { return fileno(stream_.get()); }
  /// Of the file that was opened, even if a save has since put another under its name.
  uint64_t size() const;

  void read(void* to, size_t bytes);
  void write(const void* from, size_t bytes);
  void sync();

 private:
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> stream_;
};

}  // namespace tarry::lazy
