#include "idx_file.h"

#include <algorithm>
#include <stdexcept>
#include <utility>

#include <fmt/format.h>

namespace fashion_mnist {

IdxFile::IdxFile(std::filesystem::path path, int rank)
    : path_(std::move(path)), file_(gzopen(path_.c_str(), "rb"), gzclose) {
  if (!file_) fail("cannot be opened");
  if (read(4) != std::vector<uint8_t>{0, 0, 8, static_cast<uint8_t>(rank)}) {
    fail(fmt::format("is not an IDX file of bytes with {} dimensions", rank));
  }
  int64_t count = 1;
  for (int axis = 0; axis < rank; ++axis) {
    int64_t size = 0;
    for (const uint8_t byte : read(4)) size = size << 8 | byte;
    if (size == 0 || __builtin_mul_overflow(count, size, &count)) fail("has impossible sizes");
    sizes.push_back(size);
  }
  bytes = read(count);
  // Reading on to the end is also what makes zlib test its checksum.
  if (gzgetc(file_.get()) != -1) fail("is longer than its header says");
  check_stream();
}

void IdxFile::fail(const std::string& problem) const {
  throw std::runtime_error(fmt::format("{} {}", path_.string(), problem));
}

// Grows as data arrives, so that a wrong header cannot ask for all of memory.
std::vector<uint8_t> IdxFile::read(int64_t count) {
  constexpr int64_t kChunk = 1 << 20;
  std::vector<uint8_t> data;
  while (std::ssize(data) < count) {
    const size_t start = data.size();
    const auto wanted = static_cast<int>(std::min(kChunk, count - std::ssize(data)));
    data.resize(start + wanted);
    if (gzread(file_.get(), &data[start], wanted) != wanted) {
      check_stream();
      fail("is cut short");
    }
  }
  return data;
}

void IdxFile::check_stream() const {
  int status = Z_OK;
  gzerror(file_.get(), &status);
  if (status != Z_OK) fail(status == Z_BUF_ERROR ? "is cut short" : "is damaged");
}

}  // namespace fashion_mnist
