#include "tarry/device.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <mutex>
#include <ostream>
#include <vector>

#include "graph/fail.h"

namespace tarry {
namespace {

constexpr int kFirstCardIndex = -2;

/// The cards that dry devices have named, so that a Device can stay one number.
struct NamedCards {
  std::mutex mutex;
  std::vector<std::string> names;

  /// It is never destroyed, so a static tensor may ask at any time.
  static NamedCards& all() {
    static auto& cards = *new NamedCards();
    return cards;
  }

  int number_of(const std::string& name) {
    const std::scoped_lock lock(mutex);
    const auto number = static_cast<int>(std::ranges::find(names, name) - names.begin());
    if (number == std::ssize(names)) names.push_back(name);
    return number;
  }

  std::string name_of(int number) {
    const std::scoped_lock lock(mutex);
    return names[number];
  }
};

std::string trimmed(std::string_view text) {
  constexpr std::string_view kSpaces = " \t\r\n";
  std::string word(text);
  word.erase(0, word.find_first_not_of(kSpaces));
  word.erase(word.find_last_not_of(kSpaces) + 1);
  return word;
}

/// In lower case, and without the white space around it.
std::string normalized(std::string_view text) {
  std::string word = trimmed(text);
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
  if (kind == "dry" && colon != std::string_view::npos && !number.empty()) {
    // The card may be a file, whose name keeps its case.
    index_ = kFirstCardIndex - NamedCards::all().number_of(trimmed(name.substr(colon + 1)));
    return;
  }
  fail("a device is cpu, cuda, cuda:N, or dry and a card as in dry:h100, got '{}'", name);
}

Device Device::cuda(int index) { return fmt::format("cuda:{}", index); }

std::string Device::card() const {
  return is_dry() ? NamedCards::all().name_of(kFirstCardIndex - index_) : "";
}

std::string Device::str() const {
  if (is_dry()) return "dry:" + card();
  return *this == cpu() ? "cpu" : fmt::format("cuda:{}", index_);
}

std::ostream& operator<<(std::ostream& out, const Device& device) { return out << device.str(); }

}  // namespace tarry
