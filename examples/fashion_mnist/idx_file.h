#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include <zlib.h>

namespace fashion_mnist {

/// An IDX file of bytes: 0, 0, 8, the rank, each size as a big-endian 32-bit number, the data.
class IdxFile {
 public:
  /// Reads it whole, gzipped or not. Throws, naming the file, if it is damaged.
  IdxFile(std::filesystem::path path, int rank);

  [[noreturn]] void fail(const std::string& problem) const;

  std::vector<int64_t> sizes;
  std::vector<uint8_t> bytes;

 private:
  std::vector<uint8_t> read(int64_t count);
  void check_stream() const;

  std::filesystem::path path_;
  std::unique_ptr<gzFile_s, int (*)(gzFile)> file_;
};

}  // namespace fashion_mnist
