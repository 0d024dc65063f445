#include "support/nvidia/shared_library.h"

#include <algorithm>
#include <array>
#include <filesystem>

#include <dlfcn.h>
#include <fmt/ranges.h>

#include "support/environment.h"
#include "support/nvidia/library_folders.h"

namespace tarry::nvidia {
namespace {

namespace fs = std::filesystem;

/// Every library that Tarry opens.
constexpr std::array kSonames = {"libcuda.so.1",      "libcublasLt.so.13", "libnvJitLink.so.13",
                                 "libnccl.so.2",      "libcudnn.so.9",     "libcublas.so.13",
                                 "libcusolver.so.12", "libcufft.so.12"};

void* open_library(const fs::path& file) { return dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL); }

/// A link to nothing counts, so that it is reported and not passed over.
bool has_entry(const fs::path& folder, const char* name) {
  std::error_code unreadable;
  return fs::exists(fs::symlink_status(folder / name, unreadable));
}

/// Null if the user names no folder, or one that has only others of the libraries. That is no
/// mistake, since the driver and NCCL are seldom kept with the rest.
void* open_chosen(const char* soname) {
  const std::string folder = expand_tilde(variable("TARRY_CUDA_LIBRARY_DIR"));
  if (folder.empty()) return nullptr;
  if (std::error_code unreadable; !fs::is_directory(folder, unreadable)) {
    fail("TARRY_CUDA_LIBRARY_DIR: '{}' is not a folder", folder);
  }
  if (std::ranges::none_of(kSonames, [&](const char* name) { return has_entry(folder, name); })) {
    fail("TARRY_CUDA_LIBRARY_DIR: '{}' has none of {}", folder, fmt::join(kSonames, ", "));
  }
  if (!has_entry(folder, soname)) return nullptr;
  void* handle = open_library(fs::path(folder) / soname);
  if (handle == nullptr) fail("TARRY_CUDA_LIBRARY_DIR: cannot load {}: {}", soname, dlerror());
  return handle;
}

}  // namespace

SharedLibrary::SharedLibrary(const char* soname, const char* provider)
    : soname_(soname), handle_(open_chosen(soname)) {
  // By its name alone, the loader gives whichever copy the process has, such as PyTorch's.
  if (handle_ == nullptr) handle_ = open_library(soname);
  if (handle_ != nullptr) return;
  const std::string reason = dlerror();

  std::vector<fs::path> folders = library_folders();
  // The toolkit's installer does not always put its folder on the loader's path.
  folders.emplace_back(TARRY_CUDA_LIBRARIES);
  for (const fs::path& folder : folders) {
    handle_ = open_library(folder / soname);
    if (handle_ != nullptr) return;
  }
  throw MissingLibrary(fmt::format("{} is missing ({})", provider, reason));
}

void* SharedLibrary::find(const char* symbol) const {
  void* address = dlsym(handle_, symbol);
  if (address == nullptr) fail("{} is too old for CUDA 13: it has no {}", soname_, symbol);
  return address;
}

}  // namespace tarry::nvidia
