#include "runtime/collectives/mpi.h"

#include <dlfcn.h>

#include "graph/fail.h"
#include "runtime/collectives/mpi_plugin.h"
#include "support/settings.h"

namespace tarry::runtime {

std::unique_ptr<Transport> open_mpi(std::chrono::milliseconds timeout) {
  if (Launch::from_environment().mpi_ranks == 1) return nullptr;
  // The plug-in is found by libtarry.so's run-time path, and is never unloaded. Open MPI loads
  // plug-ins of its own, which look for its symbols among the global ones.
  void* const plugin = dlopen("libtarry_mpi.so", RTLD_NOW | RTLD_GLOBAL);
  void* const entry = plugin == nullptr ? nullptr : dlsym(plugin, "tarry_new_mpi_transport");
  if (entry == nullptr)
    fail("Open MPI is missing, or Tarry was built without its headers ({})", dlerror());
  return std::unique_ptr<Transport>(
      reinterpret_cast<decltype(&tarry_new_mpi_transport)>(entry)(timeout));
}

}  // namespace tarry::runtime
