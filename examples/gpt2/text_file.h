#pragma once

#include <filesystem>
#include <string>

namespace gpt2 {

/// The text of a file in UTF-8 or UTF-16, as UTF-8 without a byte-order mark. Throws, naming the
/// file, if it has another encoding.
std::string read_text(const std::filesystem::path& path);

}  // namespace gpt2
