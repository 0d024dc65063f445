// Preloaded, it gives a process a machine that has none of NVIDIA's libraries.

#include <algorithm>
#include <array>
#include <string_view>

#include <dlfcn.h>

extern "C" void* dlopen(const char* file, int mode) {
  static const auto real = reinterpret_cast<decltype(&dlopen)>(dlsym(RTLD_NEXT, "dlopen"));
  constexpr std::array kHidden = {"libcu", "libnv", "libnccl"};
  const std::string_view path = file != nullptr ? file : "";
  const std::string_view name = path.substr(path.rfind('/') + 1);
  const bool is_hidden =
      std::ranges::any_of(kHidden, [&](const char* start) { return name.starts_with(start); });
  return real(is_hidden ? "/no/such/library" : file, mode);
}
