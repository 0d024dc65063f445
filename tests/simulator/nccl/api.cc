#include <csignal>
#include <cstdlib>
#include <future>
#include <memory>
#include <mutex>
#include <set>

#include <nccl.h>
#include <unistd.h>

#include "tests/simulator/driver/driver.h"
#include "tests/simulator/nccl/collective.h"

namespace simulator::nccl {
namespace {

struct Communicator {
  std::shared_ptr<Exchange> ranks;
  int device = 0;
  int64_t calls = 0;
  /// Its last call, which is done when ncclCommGetAsyncError next finds it ready.
  std::shared_future<void> in_progress;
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

/// As a communicator that does not block may, it leaves `work` until its state is asked for.
ncclResult_t begin(const std::string& function, ncclComm_t handle,
                   const std::function<void()>& work, std::launch policy = std::launch::deferred) {
  const ncclResult_t status = checked(function, [&] {
    const std::scoped_lock lock(Library::instance().mutex);
    std::shared_future<void>& last = Library::instance().communicators.at(handle).in_progress;
    if (last.valid()) violate(Fault::kMisuse, "an earlier call is still in progress");
    last = std::async(policy, work);
  });
  return status == ncclSuccess ? ncclInProgress : status;
}

using Run = std::function<Footprint(Exchange&, AddressSpace&, int device)>;

ncclResult_t submit(const std::string& name, ncclComm_t handle, cudaStream_t stream,
                    const Run& run) {
  return begin(name, handle, [=] {
    const Communicator communicator = use(handle, /*is_collective=*/true);
    Driver& driver = Driver::instance();
    const std::scoped_lock lock(driver.mutex);
    driver.check_current(communicator.device, "communicator");
    const char* last = std::getenv("SIMULATED_GPU_DIES_IN_COLLECTIVE");
    const bool dies = last != nullptr && std::to_string(communicator.calls) == last;
    driver.submit(stream, {.name = name,
                           .run = [=, ranks = communicator.ranks, device = communicator.device,
                                   &memory = driver.memory] {
                             if (dies) std::ignore = std::raise(SIGKILL);
                             return run(*ranks, memory, device);
                           }});
  });
}

ncclResult_t submit(const Collective& call, ncclComm_t handle, cudaStream_t stream) {
  const ncclResult_t status = checked(call.name(), [&] { call.check(*use(handle).ranks); });
  return status != ncclSuccess
             ? status
             : submit(call.name(), handle, stream, std::bind_front(&Collective::run, call));
}

/// What this thread has called since ncclGroupStart.
struct OpenGroup {
  std::vector<Message> messages;
  ncclComm_t handle = nullptr;
  cudaStream_t stream = nullptr;
};
thread_local std::optional<OpenGroup> group;

ncclResult_t add_to_group(Message message, ncclDataType_t type, ncclComm_t handle,
                          cudaStream_t stream) {
  return checked(message.is_sent ? "ncclSend" : "ncclRecv", [&] {
    if (!group || type != ncclUint8)
      violate(Fault::kMisuse, "only bytes within a group are simulated");
    if (message.peer < 0 || message.peer >= use(handle).ranks->size)
      violate(Fault::kMisuse, "there is no rank {}", message.peer);
    group->messages.push_back(message);
    group->handle = handle;
    group->stream = stream;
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

ncclResult_t ncclCommInitRankConfig(ncclComm_t* handle, int size, ncclUniqueId id, int rank,
                                    ncclConfig_t* config) {
  Communicator communicator;
  const ncclResult_t status = checked("ncclCommInitRankConfig", [&] {
    if (rank < 0 || rank >= size) violate(Fault::kMisuse, "there is no rank {} of {}", rank, size);
    const ncclConfig_t usual = NCCL_CONFIG_INITIALIZER;
    if (pointee(config).magic != usual.magic || config->blocking != 0 ||
        config->maxCTAs != usual.maxCTAs || config->netName != usual.netName ||
        config->splitShare != usual.splitShare)
      violate(Fault::kMisuse, "only the usual options, without blocking, are simulated");
    communicator.ranks = std::make_shared<Exchange>(id.internal, rank, size);
    {
      const std::scoped_lock lock(Driver::instance().mutex);
      communicator.device = Driver::instance().current_context().device;
    }
    const std::scoped_lock lock(Library::instance().mutex);
    pointee(handle) = Library::instance().communicators.add(Communicator(communicator));
  });
  if (status != ncclSuccess) return status;
  if (std::getenv("SIMULATED_GPU_NEVER_JOINS") != nullptr) pause();
  const auto meet = [communicator] {
    const auto devices = communicator.ranks->swap(std::to_string(communicator.device));
    if (devices && std::set(devices->begin(), devices->end()).size() < devices->size())
      violate(Fault::kMisuse, "two ranks have the same GPU");
  };
  return begin("ncclCommInitRankConfig", *handle, meet, std::launch::async);
}

ncclResult_t ncclCommFinalize(ncclComm_t handle) {
  return begin("ncclCommFinalize", handle, [] {});
}

ncclResult_t ncclCommDestroy(ncclComm_t handle) {
  return checked("ncclCommDestroy", [&] {
    if (use(handle).in_progress.valid()) violate(Fault::kMisuse, "a call is still in progress");
    forget(handle);
  });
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
    const std::shared_future<void> last = use(handle).in_progress;
    pointee(error) = ncclSuccess;
    if (!last.valid()) return;
    if (last.wait_for(std::chrono::seconds(0)) == std::future_status::timeout) {
      *error = ncclInProgress;
      return;
    }
    last.get();
    const std::scoped_lock lock(Library::instance().mutex);
    Library::instance().communicators.at(handle).in_progress = {};
  });
}

ncclResult_t ncclGroupStart() {
  group.emplace();
  return ncclSuccess;
}

ncclResult_t ncclGroupEnd() {
  const OpenGroup ended = std::exchange(group, std::nullopt).value_or(OpenGroup());
  if (ended.messages.empty()) return ncclSuccess;
  return submit("ncclGroupEnd", ended.handle, ended.stream, std::bind_front(pass, ended.messages));
}

ncclResult_t ncclSend(const void* from, size_t count, ncclDataType_t type, int peer,
                      ncclComm_t handle, cudaStream_t stream) {
  return add_to_group({true, address_of(from), count, peer}, type, handle, stream);
}

ncclResult_t ncclRecv(void* to, size_t count, ncclDataType_t type, int peer, ncclComm_t handle,
                      cudaStream_t stream) {
  return add_to_group({false, address_of(to), count, peer}, type, handle, stream);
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
