#pragma once

#include <filesystem>
#include <string_view>

// A variable does not always pass through a shell. A Dockerfile, an .env file or a notebook leaves
// its quotes, its carriage return and its tilde as they were typed.

namespace tarry {

/// Without the white space and the quotes around it. Empty if unset.
std::string_view variable(const char* name);

/// With the home folder in place of a leading `~` or `~user`.
std::filesystem::path expand_tilde(std::string_view path);

}  // namespace tarry
