// Forwards to the real nvJitLink, and tells the simulated driver which PTX went into each cubin.

#include <bit>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include <dlfcn.h>
#define NVJITLINK_NO_INLINE
#include <nvJitLink.h>

#include "tests/simulator/driver/cubin.h"
#include "tests/simulator/driver/driver.h"
#include "tests/simulator/driver/ptx_archive.h"

namespace simulator {
namespace {

/// It is opened by its path, since its soname is this library's.
void* real_library() {
  static void* const library = [] {
    const char* chosen = std::getenv("SIMULATED_GPU_NVJITLINK");
    void* opened = dlopen(chosen != nullptr ? chosen : REAL_NVJITLINK, RTLD_NOW | RTLD_LOCAL);
    if (opened == nullptr) {
      fmt::print(stderr, "simulated GPU: {}. Set SIMULATED_GPU_NVJITLINK to the real nvJitLink.\n",
                 dlerror());
      std::_Exit(EXIT_FAILURE);
    }
    return opened;
  }();
  return library;
}

/// Counts the call and makes it without the driver's lock, so that links can run in parallel.
template <class... Arguments>
nvJitLinkResult forward(const char* function, Arguments... arguments) {
  {
    Driver& driver = Driver::instance();
    const std::scoped_lock lock(driver.mutex);
    if (const auto injected = driver.ledger.count_call(function)) {
      return static_cast<nvJitLinkResult>(*injected);
    }
  }
  using Real = nvJitLinkResult (*)(Arguments...);
  return reinterpret_cast<Real>(dlsym(real_library(), function))(arguments...);
}

/// The PTX given to each open link, guarded by the driver's lock.
std::map<nvJitLinkHandle, std::vector<std::string>>& link_inputs() {
  static auto* const inputs = new std::map<nvJitLinkHandle, std::vector<std::string>>();
  return *inputs;
}

nvJitLinkResult create(nvJitLinkHandle* link, uint32_t count, const char* const* options) {
  return forward("nvJitLinkCreate", link, count, options);
}

nvJitLinkResult destroy(nvJitLinkHandle* link) {
  if (link != nullptr) {
    const std::scoped_lock lock(Driver::instance().mutex);
    link_inputs().erase(*link);
  }
  return forward("nvJitLinkDestroy", link);
}

nvJitLinkResult add_data(nvJitLinkHandle link, nvJitLinkInputType type, const void* data,
                         size_t size, const char* name) {
  const nvJitLinkResult status = forward("nvJitLinkAddData", link, type, data, size, name);
  if (status == NVJITLINK_SUCCESS && type == NVJITLINK_INPUT_PTX) {
    const std::string_view text(static_cast<const char*>(data), size);
    const std::scoped_lock lock(Driver::instance().mutex);
    link_inputs()[link].emplace_back(text.substr(0, text.find('\0')));
  }
  return status;
}

nvJitLinkResult get_cubin(nvJitLinkHandle link, void* cubin) {
  const nvJitLinkResult status = forward("nvJitLinkGetLinkedCubin", link, cubin);
  if (status == NVJITLINK_SUCCESS) {
    Driver& driver = Driver::instance();
    const std::scoped_lock lock(driver.mutex);
    file_ptx(Cubin(cubin).hash(), link_inputs()[link]);
  }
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
EXPORT(Complete, (nvJitLinkHandle link), forward("nvJitLinkComplete", link))
EXPORT(GetLinkedCubin, (nvJitLinkHandle link, void* cubin), get_cubin(link, cubin))
EXPORT_GETTER(GetLinkedCubinSize, size_t*)
EXPORT_GETTER(GetErrorLogSize, size_t*)
EXPORT_GETTER(GetErrorLog, char*)

nvJitLinkResult nvJitLinkVersion(unsigned* major, unsigned* minor) {
  return forward("nvJitLinkVersion", major, minor);
}

}  // extern "C"
}  // namespace simulator
