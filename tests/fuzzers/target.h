#pragma once

#include <cstddef>
#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>

#include <sys/mman.h>
#include <unistd.h>

/// What libFuzzer calls. A parser may refuse the input with its own error; anything else that is
/// thrown is a finding.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size);

namespace tarry::test {

inline std::string_view as_text(const uint8_t* data, size_t size) {
  return {reinterpret_cast<const char*>(data), size};
}

inline void require(bool holds, const char* promise) {
  if (!holds) throw std::logic_error(promise);
}

/// The path of a file that holds the input, until the next call.
inline std::string as_file(const uint8_t* data, size_t size) {
  static const int file = memfd_create("input", 0);
  require(ftruncate(file, 0) == 0 && std::cmp_equal(pwrite(file, data, size, 0), size),
          "the input is written");
  return "/proc/self/fd/" + std::to_string(file);
}

}  // namespace tarry::test
