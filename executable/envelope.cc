#include "executable/envelope.h"

#include <array>
#include <cstring>

#include <xxhash.h>

#include <llvm/Support/Endian.h>

#include "graph/fail.h"

namespace tarry::cache {
namespace {

using Magic = std::array<char, 8>;
constexpr Magic kMagic = {'T', 'A', 'R', 'R', 'Y', 'C', 'C', 'H'};

struct Header {
  Magic magic;
  llvm::support::ulittle32_t version;
  llvm::support::ulittle32_t summary_size;
  llvm::support::ulittle64_t summary_checksum;
  llvm::support::ulittle64_t body_checksum;
};

uint64_t checksum(std::string_view key, std::string_view bytes) {
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), XXH3_64bits(key.data(), key.size()));
}

Header header_of(std::string_view file) {
  Header header;
  if (file.size() < sizeof header) fail("it is cut short");
  std::memcpy(&header, file.data(), sizeof header);
  if (header.magic != kMagic) fail("it is not a file of Tarry's cache");
  if (header.version != kCacheFormatVersion) {
    fail("it has format version {}, and this build reads version {}", header.version.value(),
         kCacheFormatVersion);
  }
  return header;
}

}  // namespace

std::string seal(std::string_view key, std::string_view summary, std::string_view body) {
  Header header;
  header.magic = kMagic;
  header.version = kCacheFormatVersion;
  header.summary_size = summary.size();
  header.summary_checksum = checksum(key, summary);
  header.body_checksum = checksum(key, body);
  return std::string(reinterpret_cast<const char*>(&header), sizeof header)
      .append(summary)
      .append(body);
}

std::string_view open_summary(std::string_view key, std::string_view start) {
  const Header header = header_of(start);
  const std::string_view summary = start.substr(sizeof header, header.summary_size);
  if (summary.size() < header.summary_size) fail("it is cut short");
  if (checksum(key, summary) != header.summary_checksum) fail("its checksum is wrong");
  return summary;
}

std::string_view open_body(std::string_view key, std::string_view file) {
  const std::string_view body = file.substr(sizeof(Header) + open_summary(key, file).size());
  if (checksum(key, body) != header_of(file).body_checksum) fail("its checksum is wrong");
  return body;
}

}  // namespace tarry::cache
