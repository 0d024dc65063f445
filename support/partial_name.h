#pragma once

#include <chrono>
#include <optional>
#include <random>
#include <string>
#include <string_view>

#include <fmt/format.h>

// A file is written under a *partial* name, and renamed once it is whole.

namespace tarry {

inline constexpr std::string_view kPartialMark = ".partial-";
inline constexpr size_t kPartialDigits = 8;

/// No writer pauses this long, so a partial file of this age has lost its writer.
inline constexpr std::chrono::minutes kAbandonedAfter(10);

inline std::string partial_name(std::string_view stem) {
  return fmt::format("{}{}{:0{}x}", stem, kPartialMark, std::random_device()(), kPartialDigits);
}

/// Nothing unless partial_name() could have given `name`.
inline std::optional<std::string_view> stem_of_partial(std::string_view name) {
  const size_t mark = name.rfind(kPartialMark);
  if (mark == std::string_view::npos) return std::nullopt;
  const std::string_view digits = name.substr(mark + kPartialMark.size());
  if (digits.size() != kPartialDigits ||
      digits.find_first_not_of("0123456789abcdef") != std::string_view::npos)
    return std::nullopt;
  return name.substr(0, mark);
}

}  // namespace tarry
