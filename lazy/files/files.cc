#include "tarry/files.h"

#include <algorithm>
#include <bit>
#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <random>
#include <system_error>

#include <sys/stat.h>
#include <unistd.h>

#include "lazy/files/safetensors.h"
#include "lazy/ops/transfer.h"
#include "tarry/creation.h"

namespace tarry {
namespace {

namespace fs = std::filesystem;
namespace safetensors = lazy::safetensors;

static_assert(std::endian::native == std::endian::little, "the format is little-endian");

void check_system(bool succeeded) {
  if (!succeeded) throw Error(std::generic_category().message(errno));
}

class File {
 public:
  File(const fs::path& path, const char* mode)
      : stream_(std::fopen(path.c_str(), mode), std::fclose) {
    check_system(stream_ != nullptr);
  }

  void read(void* to, size_t bytes) {
    if (bytes == 0 || std::fread(to, bytes, 1, stream_.get()) == 1) return;
    check_system(std::ferror(stream_.get()) == 0);
    fail("it is cut short");
  }
  void write(const void* from, size_t bytes) {
    check_system(bytes == 0 || std::fwrite(from, bytes, 1, stream_.get()) == 1);
  }
  /// Of the file that was opened, even if a save has since put another under its name.
  uint64_t size() const {
    struct stat status{};
    check_system(fstat(fileno(stream_.get()), &status) == 0);
    if (!S_ISREG(status.st_mode)) fail("it is not a regular file");
    return status.st_size;
  }
  void sync() {
    check_system(std::fflush(stream_.get()) == 0 && fsync(fileno(stream_.get())) == 0);
  }

 private:
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> stream_;
};

void write(const TensorMap& tensors, const fs::path& path, const std::source_location& where) {
  std::vector<safetensors::Item> items;
  for (const auto& [name, tensor] : tensors) {
    if (!tensor.defined()) fail("the tensor '{}' is undefined", name);
    items.push_back({.name = name, .type = lazy::impl(tensor).type()});
  }
  const std::string header = safetensors::lay_out(items);
  const uint64_t header_bytes = header.size();

  File file(path, "wbxe");
  file.write(&header_bytes, sizeof header_bytes);
  file.write(header.data(), header.size());
  for (const safetensors::Item& item : items) {
    const std::vector<std::byte> elements =
        lazy::elements_of(tensors.at(item.name), "save()", where);
    file.write(elements.data(), elements.size());
  }
  file.sync();
}

}  // namespace

void save(const TensorMap& tensors, const std::string& path, std::source_location where) {
  const std::string partial = fmt::format("{}.partial-{:08x}", path, std::random_device()());
  try {
    write(tensors, partial, where);
    check_system(std::rename(partial.c_str(), path.c_str()) == 0);
  } catch (const std::exception& error) {
    std::remove(partial.c_str());
    fail("save: {}: {}", path, error.what());
  }
}

TensorMap load(const std::string& path) try {
  File file(path, "rbe");
  uint64_t header_bytes = 0;
  file.read(&header_bytes, sizeof header_bytes);
  const uint64_t rest = file.size() - sizeof header_bytes;
  if (header_bytes > safetensors::kMaxHeaderBytes) fail("it is not a safetensors file");
  if (header_bytes > rest) fail("it is cut short within its header");
  std::string header(header_bytes, '\0');
  file.read(header.data(), header.size());

  TensorMap tensors;
  std::vector<std::byte> elements;
  for (const auto& [name, type, offset] :
       safetensors::parse(header, static_cast<int64_t>(rest - header_bytes))) {
    elements.resize(type.bytes());
    file.read(elements.data(), elements.size());
    if (type.dtype == kBool)
      std::ranges::replace_if(
          elements, [](std::byte b) { return b != std::byte{0}; }, std::byte{1});
    tensors[name] = detail::upload(elements.data(), type.numel(), type.dtype, type.sizes);
  }
  return tensors;
} catch (const std::exception& error) {
  fail("load: {}: {}", path, error.what());
}

}  // namespace tarry
