#include "runtime/cuda/shared_library.h"

#include <cstdlib>

#include <dlfcn.h>

namespace tarry::runtime::cuda {

SharedLibrary::SharedLibrary(const char* soname, const char* provider) : soname_(soname) {
  const auto open_in = [soname](const char* folder) {
    return dlopen(fmt::format("{}/{}", folder, soname).c_str(), RTLD_NOW | RTLD_LOCAL);
  };
  // By its name alone, the loader gives whichever copy the process has, such as PyTorch's.
  if (const char* folder = std::getenv("TARRY_CUDA_LIBRARY_DIR")) handle_ = open_in(folder);
  if (handle_ == nullptr) handle_ = dlopen(soname, RTLD_NOW | RTLD_LOCAL);
  if (handle_ != nullptr) return;
  const std::string reason = dlerror();
  // The toolkit's installer does not always put its folder on the loader's path.
  handle_ = open_in(TARRY_CUDA_LIBRARIES);
  if (handle_ == nullptr) throw MissingLibrary(fmt::format("{} is missing ({})", provider, reason));
}

void* SharedLibrary::find(const char* symbol) const {
  void* address = dlsym(handle_, symbol);
  if (address == nullptr) fail("{} is too old for CUDA 13: it has no {}", soname_, symbol);
  return address;
}

}  // namespace tarry::runtime::cuda
