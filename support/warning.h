#pragma once

#include <cstdio>
#include <string>
#include <utility>

#include <fmt/format.h>

namespace tarry {

/// Prints one line to standard error. If that is closed or its disk is full, the line is lost and
/// the work goes on, where fmt::print would throw.
template <typename... Args>
void warn(fmt::format_string<Args...> message, Args&&... args) {
  const std::string text = fmt::format(message, std::forward<Args>(args)...);
  std::fprintf(stderr, "tarry: warning: %s\n", text.c_str());
}

}  // namespace tarry
