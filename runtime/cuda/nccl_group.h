#pragma once

#include <memory>
#include <mutex>

#include "runtime/collectives/group.h"
#include "runtime/cuda/context.h"
#include "support/nvidia/nccl.h"

namespace tarry::runtime::cuda {

using nvidia::Nccl;
using nvidia::nccl;

/// Carries a GPU's memory by NCCL, on a stream of its own. The ranks still agree by the transport.
///
/// NCCL has no time-out: its kernel waits for ever for a rank that has died. So the group's thread
/// watches each one, and aborts one that takes too long. The communicator does not block, so the
/// same holds for its connections, and no thread is inside NCCL when it is aborted.
class NcclGroup final : public Group {
 public:
  NcclGroup(const Context& context, std::unique_ptr<Transport> transport);
  ~NcclGroup() override;

 private:
  Launched launch(const std::vector<Call>& calls, void* stream,
                  const std::function<void()>& agree) override;
  std::shared_ptr<CUevent_st> event_after(CUstream stream) const;
  void enqueue(const std::vector<Call>& calls);
  /// Until NCCL has finished its last call.
  void settle();
  void watch(CUevent ended);
  /// Throws, and aborts, if NCCL reports an error or the time-out passes before `is_done`.
  void wait_until(const std::function<bool(Nccl::Status)>& is_done, bool asks_during_call);
  void abort();

  const Context& context_;
  Owned<CUstream> stream_;
  /// NCCL takes one call at a time on `ranks_`, which is null once it has been aborted.
  std::mutex mutex_;
  Nccl::Ranks ranks_ = nullptr;
  /// While a call is in progress, only its own thread asks for the state.
  bool is_in_call_ = false;
  /// It sleeps in the driver, so that the group's thread is free to abort.
  Executor sleeper_;
};

}  // namespace tarry::runtime::cuda
