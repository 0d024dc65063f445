#include "tarry/device.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <ostream>

#include "graph/fail.h"

namespace tarry {
namespace {

/// In lower case, and without the white space around it.
std::string normalized(std::string_view text) {
  constexpr std::string_view kSpaces = " \t\r\n";
  std::string word(text);
  word.erase(0, word.find_first_not_of(kSpaces));
  word.erase(word.find_last_not_of(kSpaces) + 1);
  std::ranges::transform(word, word.begin(), [](unsigned char c) { return std::tolower(c); });
  return word;
}

}  // namespace

Device::Device(std::string_view name) {
  const size_t colon = name.find(':');
  const std::string kind = normalized(name.substr(0, colon));
  const std::string number =
      colon == std::string_view::npos ? "0" : normalized(name.substr(colon + 1));
  if (kind == "cpu" && number == "0") return;
  if (kind == "cuda" || kind == "gpu") {
    const char* const last = number.data() + number.size();
    const auto [end, error] = std::from_chars(number.data(), last, index_);
    if (error == std::errc() && end == last && index_ >= 0) return;
  }
  fail("a device is cpu, cuda or cuda:N, got '{}'", name);
}

Device Device::cuda(int index) { return fmt::format("cuda:{}", index); }

std::string Device::str() const { return *this == cpu() ? "cpu" : fmt::format("cuda:{}", index_); }

std::ostream& operator<<(std::ostream& out, const Device& device) { return out << device.str(); }

}  // namespace tarry
