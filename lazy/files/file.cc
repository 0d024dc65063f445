#include "lazy/files/file.h"

#include <cerrno>
#include <system_error>

#include <sys/stat.h>
#include <unistd.h>

#include "graph/fail.h"

namespace tarry::lazy {

void check_system(bool succeeded) {
  if (!succeeded) throw Error(std::generic_category().message(errno));
}

File::File(const std::filesystem::path& path, const char* mode)
    : stream_(std::fopen(path.c_str(), mode), std::fclose) {
  check_system(stream_ != nullptr);
}

uint64_t File::size() const {
  struct stat status{};
  check_system(fstat(descriptor(), &status) == 0);
  if (!S_ISREG(status.st_mode)) fail("it is not a regular file");
  return status.st_size;
}

void File::read(void* to, size_t bytes) {
  if (bytes == 0 || std::fread(to, bytes, 1, stream_.get()) == 1) return;
  check_system(std::ferror(stream_.get()) == 0);
  fail("it is cut short");
}

void File::write(const void* from, size_t bytes) {
  check_system(bytes == 0 || std::fwrite(from, bytes, 1, stream_.get()) == 1);
}

void File::sync() { check_system(std::fflush(stream_.get()) == 0 && fsync(descriptor()) == 0); }

}  // namespace tarry::lazy
