// Forwards to the real nvJitLink, and tells the simulated driver which PTX went into each cubin.
// Assembling takes much of the tests' time, so the cubins may be kept for later runs.

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <mutex>
#include <string>

#include <dlfcn.h>
#define NVJITLINK_NO_INLINE
#include <fmt/format.h>
#include <nvJitLink.h>
#include <xxhash.h>

#include "tests/simulator/driver/archive.h"
#include "tests/simulator/driver/cubin.h"
#include "tests/simulator/driver/driver.h"

namespace simulator {
namespace {

const char* real_path() {
  const char* chosen = std::getenv("SIMULATED_GPU_NVJITLINK");
  return chosen != nullptr ? chosen : REAL_NVJITLINK;
}

/// It is opened by its path, since its soname is this library's.
void* real_library() {
  static void* const library = [] {
    void* opened = dlopen(real_path(), RTLD_NOW | RTLD_LOCAL);
    if (opened == nullptr) {
      fmt::print(stderr, "simulated GPU: {}. Set SIMULATED_GPU_NVJITLINK to the real nvJitLink.\n",
                 dlerror());
      std::_Exit(EXIT_FAILURE);
    }
    return opened;
  }();
  return library;
}

/// Counts the call, and gives the failure that a test has planted there.
std::optional<nvJitLinkResult> count(const char* function) {
  Driver& driver = Driver::instance();
  const std::scoped_lock lock(driver.mutex);
  const auto injected = driver.ledger.count_call(function);
  return injected ? std::optional(static_cast<nvJitLinkResult>(*injected)) : std::nullopt;
}

/// Counts the call and makes it without the driver's lock, so that links can run in parallel.
template <class... Arguments>
nvJitLinkResult forward(const char* function, Arguments... arguments) {
  if (const auto failure = count(function)) return *failure;
  using Real = nvJitLinkResult (*)(Arguments...);
  return reinterpret_cast<Real>(dlsym(real_library(), function))(arguments...);
}

/// What the real library has made before, by the hash of a link's recipe.
std::optional<Archive> cubins() {
  const char* folder = std::getenv("SIMULATED_GPU_CUBIN_DIR");
  return folder != nullptr ? std::optional(Archive(folder)) : std::nullopt;
}

struct Link {
  /// The real library and the options.
  std::string settings;
  std::string ptx;
  /// With this, the real library is spared the PTX.
  std::optional<std::string> known_cubin;

  uint64_t recipe() const {
    return XXH3_64bits_withSeed(ptx.data(), ptx.size(),
                                XXH3_64bits(settings.data(), settings.size()));
  }
};

/// Guarded by the driver's lock. Each link is used by one thread at a time.
std::map<nvJitLinkHandle, Link>& links() {
  static auto* const open = new std::map<nvJitLinkHandle, Link>();
  return *open;
}

Link& link_of(nvJitLinkHandle handle) {
  const std::scoped_lock lock(Driver::instance().mutex);
  return links()[handle];
}

/// A step of a link. If its cubin is known, the call is only counted.
template <class... Arguments>
nvJitLinkResult forward_unless_known(const char* function, nvJitLinkHandle handle,
                                     Arguments... arguments) {
  return link_of(handle).known_cubin ? count(function).value_or(NVJITLINK_SUCCESS)
                                     : forward(function, handle, arguments...);
}

nvJitLinkResult create(nvJitLinkHandle* handle, uint32_t count, const char* const* options) {
  const nvJitLinkResult status = forward("nvJitLinkCreate", handle, count, options);
  if (status == NVJITLINK_SUCCESS) {
    std::error_code unknown;
    link_of(*handle) = {.settings = fmt::format("{} {} {}", real_path(),
                                                std::filesystem::file_size(real_path(), unknown),
                                                fmt::join(options, options + count, " "))};
  }
  return status;
}

nvJitLinkResult destroy(nvJitLinkHandle* handle) {
  if (handle != nullptr) {
    const std::scoped_lock lock(Driver::instance().mutex);
    links().erase(*handle);
  }
  return forward("nvJitLinkDestroy", handle);
}

nvJitLinkResult add_data(nvJitLinkHandle handle, nvJitLinkInputType type, const void* data,
                         size_t size, const char* name) {
  Link& link = link_of(handle);
  // Only a link of one PTX is simulated.
  if (type != NVJITLINK_INPUT_PTX || !link.ptx.empty()) return NVJITLINK_ERROR_INVALID_INPUT;
  const std::string_view text(static_cast<const char*>(data), size);
  link.ptx = text.substr(0, text.find('\0'));
  if (const auto known = cubins()) link.known_cubin = known->find(link.recipe());
  return forward_unless_known("nvJitLinkAddData", handle, type, data, size, name);
}

nvJitLinkResult get_cubin_size(nvJitLinkHandle handle, size_t* size) {
  if (const auto& known = link_of(handle).known_cubin) *size = known->size();
  return forward_unless_known("nvJitLinkGetLinkedCubinSize", handle, size);
}

nvJitLinkResult get_cubin(nvJitLinkHandle handle, char* cubin) {
  const Link& link = link_of(handle);
  const nvJitLinkResult status = forward_unless_known("nvJitLinkGetLinkedCubin", handle, cubin);
  if (status != NVJITLINK_SUCCESS) return status;
  if (link.known_cubin) {
    std::ranges::copy(*link.known_cubin, cubin);
  } else if (const auto known = cubins()) {
    known->file(link.recipe(), Cubin(cubin).bytes());
  }
  Archive::of_ptx().file(Cubin(cubin).hash(), link.ptx);
  return status;
}

}  // namespace

// Defines a function under its plain name, and under the versioned one that the header calls.
#define EXPORT(name, parameters, body)                        \
  nvJitLinkResult nvJitLink##name parameters { return body; } \
  [[gnu::alias("nvJitLink" #name)]] nvJitLinkResult __nvJitLink##name##_13_0 parameters;

// A function that only reads something out of a link.
#define EXPORT_GETTER(name, Result) \
  EXPORT(name, (nvJitLinkHandle link, Result result), forward("nvJitLink" #name, link, result))

extern "C" {

EXPORT(Create, (nvJitLinkHandle * link, uint32_t count, const char* const* options),
       create(link, count, options))
EXPORT(Destroy, (nvJitLinkHandle * link), destroy(link))
EXPORT(AddData,
       (nvJitLinkHandle link, nvJitLinkInputType type, const void* data, size_t size,
        const char* name),
       add_data(link, type, data, size, name))
EXPORT(Complete, (nvJitLinkHandle link), forward_unless_known("nvJitLinkComplete", link))
EXPORT(GetLinkedCubin, (nvJitLinkHandle link, void* cubin),
       get_cubin(link, static_cast<char*>(cubin)))
EXPORT(GetLinkedCubinSize, (nvJitLinkHandle link, size_t* size), get_cubin_size(link, size))
EXPORT_GETTER(GetErrorLogSize, size_t*)
EXPORT_GETTER(GetErrorLog, char*)

nvJitLinkResult nvJitLinkVersion(unsigned* major, unsigned* minor) {
  return forward("nvJitLinkVersion", major, minor);
}

}  // extern "C"
}  // namespace simulator
