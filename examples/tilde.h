#pragma once

#include <cstdlib>
#include <string>

/// For CLI11's `transform`. A shell leaves the tilde of `--option=~/folder` as it is.
inline std::string expand_tilde(const std::string& path) {
  const char* home = std::getenv("HOME");
  return home != nullptr && (path == "~" || path.starts_with("~/")) ? home + path.substr(1) : path;
}
