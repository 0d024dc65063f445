#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

// Every file of the cache, with its numbers little-endian:
//
//   | "TARRYCCH" | version | summary's size | summary's checksum | body's | summary | body |
//     8 bytes      4         4                8                    8
//
// A checksum is XXH3, seeded by the file's key. So a file under another's name fails it too.

namespace tarry::cache {

inline constexpr uint32_t kCacheFormatVersion = 1;

/// A summary ends within this many bytes of the start.
inline constexpr size_t kMaxSummaryEnd = size_t{16} << 10;

std::string seal(std::string_view key, std::string_view summary, std::string_view body);

/// These throw an error that says what is wrong with the file.
std::string_view open_summary(std::string_view key, std::string_view start);
std::string_view open_body(std::string_view key, std::string_view file);

}  // namespace tarry::cache
