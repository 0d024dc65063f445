#include "runtime/cuda/replays.h"

#include <algorithm>

#include "support/warning.h"

namespace tarry::runtime::cuda {

void discard_capture(CUstream stream) {
  CUgraph graph = nullptr;
  clean_up([&] {
    if (driver().cuStreamEndCapture.unless(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, stream, &graph))
      driver().cuGraphDestroy(graph);
  });
}

CUgraphExec Replays::find(const graph::Hash& addresses, CUstream stream,
                          llvm::function_ref<void()> launch) {
  const Owned<CUgraphExec>* known = graphs_.find(addresses);
  if (known != nullptr && *known) {
    credit_ = std::min(credit_ + 1, kMaxReplays * kReplaysPerCapture);
    return known->get();
  }
  Owned<CUgraphExec> graph;
  if (known != nullptr && credit_ >= kReplaysPerCapture && !cannot_capture_) {
    credit_ -= kReplaysPerCapture;
    try {
      graph = capture(stream, launch);
    } catch (const Error& error) {
      cannot_capture_ = true;
      warn("a step will run without a CUDA graph: {}", error.what());
    }
  }
  // With no capture left to replay, only time can earn the next.
  if (!graph) credit_ += ++misses_ % kReplaysPerCapture == 0 ? 1 : 0;
  return graphs_.insert(addresses, std::move(graph), 1).get();
}

Owned<CUgraphExec> Replays::capture(CUstream stream, llvm::function_ref<void()> launch) const {
  // In this mode other threads may go on allocating and waiting.
  driver().cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
  try {
    launch();
  } catch (...) {
    discard_capture(stream);
    throw;
  }
  CUgraph handle = nullptr;
  driver().cuStreamEndCapture(stream, &handle);
  const Owned<CUgraph> graph = context_.own(handle, driver().cuGraphDestroy);
  CUgraphExec replay = nullptr;
  driver().cuGraphInstantiateWithFlags(&replay, graph.get(), 0);
  return context_.own(replay, driver().cuGraphExecDestroy);
}

}  // namespace tarry::runtime::cuda
