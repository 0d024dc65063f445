#pragma once

#include <filesystem>
#include <functional>

#include "lazy/files/file.h"

namespace tarry::lazy {

/// Has `write` fill a partial file, and then renames that to `path`. If anything throws, `path` is
/// as it was. It first removes the partial files that killed writers left in the same folder.
void replace_file(const std::filesystem::path& path, const std::function<void(File&)>& write);

}  // namespace tarry::lazy
