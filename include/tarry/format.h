#pragma once

#include <cstdint>

namespace tarry {

/// Text is for people, and its wording may change. JSON keeps its keys from release to release.
enum class Format : uint8_t { Text, Json };

}  // namespace tarry
