#include "tests/simulator/driver/cubin.h"

#include <algorithm>
#include <cstring>

#include <elf.h>
#include <xxhash.h>

namespace simulator {
namespace {

/// The section ".nv.info" is a list of these. A record of the sized format is followed by `size`
/// bytes, which for the attributes below are a SymbolValue.
struct InfoRecord {
  uint8_t format;
  uint8_t attribute;
  uint16_t size;
};

struct SymbolValue {
  uint32_t symbol;
  int32_t value;
};

constexpr uint8_t kSizedFormat = 4;
constexpr uint8_t kStackSize = 0x12;
constexpr uint8_t kRegisterCount = 0x2F;

}  // namespace

template <class T>
T Cubin::read(uint64_t offset) const {
  T value;
  std::memcpy(&value, image_ + offset, sizeof value);
  return value;
}

bool Cubin::is_cubin(const void* image) {
  return std::strncmp(static_cast<const char*>(image), ELFMAG, SELFMAG) == 0 &&
         Cubin(image).read<Elf64_Ehdr>(0).e_machine == EM_CUDA;
}

int Cubin::sm() const { return static_cast<int>(read<Elf64_Ehdr>(0).e_flags >> 8 & 0xFF); }

std::string_view Cubin::bytes() const {
  // The driver is given no size. The two tables of headers come last.
  const auto header = read<Elf64_Ehdr>(0);
  return {image_, std::max(header.e_shoff + (header.e_shnum * sizeof(Elf64_Shdr)),
                           header.e_phoff + (header.e_phnum * sizeof(Elf64_Phdr)))};
}

uint64_t Cubin::hash() const { return XXH3_64bits(image_, bytes().size()); }

KernelResources Cubin::resources(std::string_view kernel) const {
  const auto header = read<Elf64_Ehdr>(0);
  const auto section = [&](uint64_t index) {
    return read<Elf64_Shdr>(header.e_shoff + (index * sizeof(Elf64_Shdr)));
  };
  const auto name = [&](uint64_t table, uint64_t offset) {
    return std::string_view(image_ + section(table).sh_offset + offset);
  };

  KernelResources resources;
  for (uint64_t index = 0; index < header.e_shnum; ++index) {
    const Elf64_Shdr info = section(index);
    if (name(header.e_shstrndx, info.sh_name) != ".nv.info") continue;
    const Elf64_Shdr symbols = section(info.sh_link);

    for (uint64_t at = info.sh_offset; at < info.sh_offset + info.sh_size;) {
      const auto record = read<InfoRecord>(at);
      const uint64_t payload = at + sizeof record;
      at = payload + (record.format == kSizedFormat ? record.size : 0);
      if (record.attribute != kRegisterCount && record.attribute != kStackSize) continue;

      const auto [symbol, value] = read<SymbolValue>(payload);
      const auto entry = read<Elf64_Sym>(symbols.sh_offset + (symbol * sizeof(Elf64_Sym)));
      if (name(symbols.sh_link, entry.st_name) != kernel) continue;
      (record.attribute == kRegisterCount ? resources.registers : resources.local_bytes) = value;
    }
  }
  return resources;
}

}  // namespace simulator
