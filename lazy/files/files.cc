#include "tarry/files.h"

#include <algorithm>
#include <bit>

#include "lazy/files/replace_file.h"
#include "lazy/files/safetensors.h"
#include "lazy/ops/transfer.h"
#include "tarry/creation.h"

namespace tarry {
namespace {

namespace safetensors = lazy::safetensors;

static_assert(std::endian::native == std::endian::little, "the format is little-endian");

void write(const TensorMap& tensors, lazy::File& file, const std::source_location& where) {
  std::vector<safetensors::Item> items;
  for (const auto& [name, tensor] : tensors) {
    if (!tensor.defined()) fail("the tensor '{}' is undefined", name);
    items.push_back({.name = name, .type = lazy::impl(tensor).type()});
  }
  const std::string header = safetensors::lay_out(items);
  const uint64_t header_bytes = header.size();

  file.write(&header_bytes, sizeof header_bytes);
  file.write(header.data(), header.size());
  for (const safetensors::Item& item : items) {
    const std::vector<std::byte> elements =
        lazy::elements_of(tensors.at(item.name), "save()", where);
    file.write(elements.data(), elements.size());
  }
}

}  // namespace

void save(const TensorMap& tensors, const std::string& path, std::source_location where) try {
  lazy::replace_file(path, [&](lazy::File& file) { write(tensors, file, where); });
} catch (const std::exception& error) {
  fail("save: {}: {}", path, error.what());
}

TensorMap load(const std::string& path) try {
  lazy::File file(path, "rbe");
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
