// Changing bytes seldom turns one valid number or name of a text into another. So half of the
// mutations replace a whole one.

#include <algorithm>
#include <array>
#include <cstdint>
#include <random>
#include <string>

#include "graph/dtype_table.h"
#include "graph/op_table.h"

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);

namespace {

constexpr std::array kNumbers = {"0",
                                 "1",
                                 "2",
                                 "3",
                                 "7",
                                 "-1",
                                 "2147483647",
                                 "4294967295",
                                 "281474976710656",
                                 "9223372036854775807",
                                 "-9223372036854775808",
                                 "18446744073709551615"};
constexpr const char* kDigits = "-0123456789";

}  // namespace

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size,
                                          unsigned seed) {
  namespace graph = tarry::graph;
  std::mt19937 random(seed);
  const auto any_of = [&](const auto& choices) { return choices[random() % choices.size()]; };
  std::string text(data, data + size);
  const size_t start = text.find_first_of("\"-0123456789", random() % (size + 1));
  if (start == std::string::npos || random() % 2 == 0)
    return LLVMFuzzerMutate(data, size, max_size);

  if (text[start] == '"') {
    const std::array<std::string_view, 3> names = {any_of(graph::kOps).name,
                                                   any_of(graph::kDtypes).name, "a\\0b"};
    text.replace(start + 1, text.find('"', start + 1) - start - 1, any_of(names));
  } else {
    text.replace(start, text.find_first_not_of(kDigits, start) - start, any_of(kNumbers));
  }
  text.resize(std::min(text.size(), max_size));
  std::ranges::copy(text, data);
  return text.size();
}
