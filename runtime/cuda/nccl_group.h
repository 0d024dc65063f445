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
/// watches each one, and aborts one that takes too long.
class NcclGroup final : public Group {
 public:
  NcclGroup(const Context& context, std::unique_ptr<Transport> transport);
  ~NcclGroup() override;

  /// It waits until every rank's host has come as far, but not for any GPU.
  Pending start(const Call& call, graph::Word tag, void* stream) override;

 private:
  std::shared_ptr<CUevent_st> event_after(CUstream stream) const;
  void enqueue(const Call& call);
  void abort();
  void watch(CUevent ended);

  const Context& context_;
  Owned<CUstream> stream_;
  /// NCCL takes one call at a time on `ranks_`, which is null once it has been aborted.
  std::mutex mutex_;
  Nccl::Ranks ranks_ = nullptr;
};

}  // namespace tarry::runtime::cuda
