#include <csignal>
#include <cstdlib>
#include <memory>
#include <mutex>
#include <set>

#include <nccl.h>

#include "tests/simulator/driver/driver.h"
#include "tests/simulator/nccl/collective.h"

namespace simulator::nccl {
namespace {

struct Communicator {
  std::shared_ptr<Exchange> ranks;
  int device = 0;
  int64_t calls = 0;
};

/// It has a lock of its own, since a collective that waits for a rank holds the driver's.
struct Library {
  std::mutex mutex;
  Handles<ncclComm_t, Communicator> communicators{"NCCL communicator"};

  static Library& instance() {
    static auto* const library = new Library();
    return *library;
  }
};

template <class Body>
ncclResult_t checked(std::string_view function, Body body) try {
  body();
  return ncclSuccess;
} catch (const ViolationError& error) {
  const std::scoped_lock lock(Driver::instance().mutex);
  Driver::instance().ledger.record(error.at(function));
  return ncclInvalidUsage;
}

Communicator use(ncclComm_t handle, bool is_collective = false) {
  const std::scoped_lock lock(Library::instance().mutex);
  Communicator& communicator = Library::instance().communicators.at(handle);
  communicator.calls += is_collective ? 1 : 0;
  return communicator;
}

void forget(ncclComm_t handle) {
  const std::scoped_lock lock(Library::instance().mutex);
  Library::instance().communicators.remove(handle);
}

ncclResult_t submit(const Collective& call, ncclComm_t handle, cudaStream_t stream) {
  return checked(call.name(), [&] {
    const Communicator communicator = use(handle, /*is_collective=*/true);
    call.check(*communicator.ranks);
    Driver& driver = Driver::instance();
    const std::scoped_lock lock(driver.mutex);
    driver.check_current(communicator.device, "communicator");
    const char* last = std::getenv("SIMULATED_GPU_DIES_IN_COLLECTIVE");
    const bool dies = last != nullptr && std::to_string(communicator.calls) == last;
    driver.submit(stream, {.name = call.name(), .run = [=, &memory = driver.memory] {
                             if (dies) std::ignore = std::raise(SIGKILL);
                             return call.run(*communicator.ranks, memory, communicator.device);
                           }});
  });
}

}  // namespace

extern "C" {

const char* ncclGetErrorString(ncclResult_t result) {
  return result == ncclSuccess ? "no error" : "invalid usage";
}

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  return checked("ncclGetUniqueId", [&] {
    const std::string folder = std::filesystem::temp_directory_path() / "nccl-XXXXXX";
    pointee(id) = {};
    folder.copy(id->internal, sizeof id->internal - 1);
    if (mkdtemp(id->internal) == nullptr) violate(Fault::kMisuse, "cannot make {}", folder);
  });
}

ncclResult_t ncclCommInitRank(ncclComm_t* handle, int size, ncclUniqueId id, int rank) {
  return checked("ncclCommInitRank", [&] {
    if (rank < 0 || rank >= size) violate(Fault::kMisuse, "there is no rank {} of {}", rank, size);
    Communicator communicator{.ranks = std::make_shared<Exchange>(id.internal, rank, size)};
    {
      const std::scoped_lock lock(Driver::instance().mutex);
      communicator.device = Driver::instance().current_context().device;
    }
    const std::vector<std::string> devices =
        *communicator.ranks->swap(std::to_string(communicator.device));
    if (std::set(devices.begin(), devices.end()).size() < devices.size())
      violate(Fault::kMisuse, "two ranks have the same GPU");
    const std::scoped_lock lock(Library::instance().mutex);
    pointee(handle) = Library::instance().communicators.add(std::move(communicator));
  });
}

ncclResult_t ncclCommDestroy(ncclComm_t handle) {
  return checked("ncclCommDestroy", [&] { forget(handle); });
}

ncclResult_t ncclCommAbort(ncclComm_t handle) {
  return checked("ncclCommAbort", [&] {
    use(handle).ranks->abort();
    forget(handle);
  });
}

// NCCL need not notice that a rank has died, and this never does.
ncclResult_t ncclCommGetAsyncError(ncclComm_t handle, ncclResult_t* error) {
  return checked("ncclCommGetAsyncError", [&] {
    use(handle);
    pointee(error) = ncclSuccess;
  });
}

ncclResult_t ncclAllReduce(const void* send, void* receive, size_t count, ncclDataType_t type,
                           ncclRedOp_t reduction, ncclComm_t handle, cudaStream_t stream) {
  return submit(
      {Collective::kAllReduce, address_of(send), address_of(receive), count, type, reduction},
      handle, stream);
}

ncclResult_t ncclReduceScatter(const void* send, void* receive, size_t count, ncclDataType_t type,
                               ncclRedOp_t reduction, ncclComm_t handle, cudaStream_t stream) {
  return submit(
      {Collective::kReduceScatter, address_of(send), address_of(receive), count, type, reduction},
      handle, stream);
}

ncclResult_t ncclAllGather(const void* send, void* receive, size_t count, ncclDataType_t type,
                           ncclComm_t handle, cudaStream_t stream) {
  return submit({Collective::kAllGather, address_of(send), address_of(receive), count, type},
                handle, stream);
}

ncclResult_t ncclBroadcast(const void* send, void* receive, size_t count, ncclDataType_t type,
                           int root, ncclComm_t handle, cudaStream_t stream) {
  return submit(
      {Collective::kBroadcast, address_of(send), address_of(receive), count, type, ncclSum, root},
      handle, stream);
}

}  // extern "C"
}  // namespace simulator::nccl
