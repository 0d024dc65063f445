#pragma once

#include <filesystem>
#include <vector>

namespace tarry::nvidia {

/// Where NVIDIA's libraries may be that the loader does not know of, such as the folders of pip's
/// packages. Only a program's start-up adds to it, before any library is opened.
inline std::vector<std::filesystem::path>& library_folders() {
  static std::vector<std::filesystem::path> folders;
  return folders;
}

}  // namespace tarry::nvidia
