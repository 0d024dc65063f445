// A step with other addresses is captured anew, and its CUDA graph is not updated. That is rare:
// the allocator hands out the lowest addresses first, so they soon settle.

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

const Replays::Graphs& Replays::find(const graph::Hash& addresses, CUstream stream,
                                     size_t stretches, llvm::function_ref<void(size_t)> launch) {
  const Graphs* known = graphs_.find(addresses);
  if (known != nullptr && !known->empty()) {
    credit_ = std::min(credit_ + 1, kMaxReplays * kReplaysPerCapture);
    return *known;
  }
  Graphs graphs;
  if (known != nullptr && credit_ >= kReplaysPerCapture && !cannot_capture_) {
    credit_ -= kReplaysPerCapture;
    try {
      for (size_t i = 0; i < stretches; ++i) graphs.push_back(capture(stream, [&] { launch(i); }));
    } catch (const Error& error) {
      graphs.clear();
      cannot_capture_ = true;
      warn("a step will run without a CUDA graph: {}", error.what());
    }
  }
  // With no capture left to replay, only time can earn the next.
  if (graphs.empty()) credit_ += ++misses_ % kReplaysPerCapture == 0 ? 1 : 0;
  return graphs_.insert(addresses, std::move(graphs), 1);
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
