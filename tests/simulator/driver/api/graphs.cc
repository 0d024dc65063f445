#include <memory>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#include <cuda.h>

#include "tests/simulator/driver/api/call.h"

namespace simulator {
namespace {

/// Takes every stream out of the capture. The caller holds a reference of its own.
void end_capture(Driver& driver, const std::shared_ptr<Capture>& capture) {
  capture->has_ended = true;
  for (auto& [handle, stream] : driver.streams) {
    if (stream.capture != capture) continue;
    stream.capture = nullptr;
    stream.captured = {};
  }
}

CUresult finish_capture(Driver& driver, const Stream& stream, CUgraph& handle) {
  handle = nullptr;
  const std::shared_ptr<Capture> capture = stream.capture;
  if (!capture) violate(Fault::kIllegalCapture, CUDA_ERROR_ILLEGAL_STATE, "nothing is captured");
  if (stream.branch != 0) {
    violate(Fault::kIllegalCapture, CUDA_ERROR_STREAM_CAPTURE_UNMATCHED,
            "the capture began in another stream");
  }
  if (capture->mode != CU_STREAM_CAPTURE_MODE_RELAXED &&
      capture->thread != std::this_thread::get_id()) {
    violate(Fault::kIllegalCapture, CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD,
            "the capture began on another thread");
  }

  const Clock joined = stream.captured;
  end_capture(driver, capture);
  if (capture->is_invalidated) return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
  if (driver.ledger.sticky_status != CUDA_SUCCESS) return driver.ledger.sticky_status;
  driver.current_context();
  uint64_t number = 0;
  for (const Graph::Node& node : capture->graph.nodes) {
    if (joined.includes(node.branch, ++number)) continue;
    violate(Fault::kIllegalCapture, CUDA_ERROR_STREAM_CAPTURE_UNJOINED,
            "the stream does not wait for {} in a branch of its capture", node.work->name);
  }
  handle = driver.graphs.add(std::move(capture->graph));
  return CUDA_SUCCESS;
}

/// Queues the nodes with their branches on different tracks, so that a race between two branches is
/// found like one between two streams.
void replay(Driver& driver, ExecutableGraph& executable, Stream& stream) {
  stream.clock.include(executable.last_launch);
  const Clock start = stream.clock;
  std::vector<Clock> through_node;
  for (const Graph::Node& node : executable.graph.nodes) {
    Clock clock = start;
    for (const auto& [branch, number] : node.follows.latest)
      clock.include(through_node[number - 1]);
    const Track track = node.branch == 0 ? stream.track : executable.side_tracks[node.branch - 1];
    driver.timeline.enqueue(node.work, track, clock);
    stream.clock.include(clock);
    through_node.push_back(std::move(clock));
  }
  executable.last_launch = stream.clock;
}

}  // namespace

extern "C" {

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  return call("cuThreadExchangeStreamCaptureMode", Needs::kInit,
              [&](Driver&) { std::swap(pointee(mode), Driver::capture_mode()); });
}

CUresult cuStreamBeginCapture(CUstream handle, CUstreamCaptureMode mode) {
  return call("cuStreamBeginCapture", Needs::kContext, [&](Driver& driver) {
    Stream& stream = driver.stream(handle);
    if (stream.is_legacy) violate(Fault::kIllegalCapture, "the legacy stream cannot be captured");
    check_not_captured(stream, CUDA_ERROR_ILLEGAL_STATE);
    stream.capture = std::make_shared<Capture>(Capture{mode, std::this_thread::get_id()});
    stream.branch = 0;
  });
}

CUresult cuStreamEndCapture(CUstream handle, CUgraph* graph) {
  bool has_run = false;
  const CUresult status = call("cuStreamEndCapture", Needs::kInit, [&](Driver& driver) {
    has_run = true;
    return finish_capture(driver, driver.stream(handle), pointee(graph));
  });
  if (has_run) return status;

  // An injected failure ends the capture as a real one does, or the stream would be lost.
  Driver& driver = Driver::instance();
  const std::scoped_lock lock(driver.mutex);
  for (const auto& [candidate, stream] : driver.streams) {
    if (candidate == handle && stream.capture) end_capture(driver, std::shared_ptr(stream.capture));
  }
  if (graph != nullptr) *graph = nullptr;
  return status;
}

CUresult cuStreamIsCapturing(CUstream handle, CUstreamCaptureStatus* status) {
  return call("cuStreamIsCapturing", Needs::kInit, [&](Driver& driver) {
    const Capture* capture = driver.stream(handle).capture.get();
    pointee(status) = CU_STREAM_CAPTURE_STATUS_NONE;
    if (capture == nullptr) return;
    *status = capture->is_invalidated ? CU_STREAM_CAPTURE_STATUS_INVALIDATED
                                      : CU_STREAM_CAPTURE_STATUS_ACTIVE;
  });
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* handle, CUgraph graph, unsigned long long flags) {
  return call("cuGraphInstantiateWithFlags", Needs::kContext, [&](Driver& driver) {
    if (flags != 0) violate(Fault::kMisuse, "the flags are not simulated");
    ExecutableGraph executable{driver.graphs.at(graph), driver.current_context().device};
    executable.side_tracks.resize(executable.graph.branch_count - 1);
    for (Track& track : executable.side_tracks) track = driver.timeline.new_track();
    pointee(handle) = driver.executable_graphs.add(std::move(executable));
  });
}

CUresult cuGraphLaunch(CUgraphExec handle, CUstream stream_handle) {
  return call("cuGraphLaunch", Needs::kContext, [&](Driver& driver) {
    ExecutableGraph& executable = driver.executable_graphs.at(handle);
    Stream& stream = driver.use_stream(stream_handle);
    driver.check_current(executable.device, "graph");
    driver.check_current(stream.device, "stream");
    check_not_captured(stream);
    ++driver.ledger.counters.graph_launches;
    replay(driver, executable, stream);
  });
}

CUresult cuGraphDestroy(CUgraph handle) {
  return call("cuGraphDestroy", Needs::kContext,
              [&](Driver& driver) { driver.graphs.remove(handle); });
}

CUresult cuGraphExecDestroy(CUgraphExec handle) {
  return call("cuGraphExecDestroy", Needs::kContext,
              [&](Driver& driver) { driver.executable_graphs.remove(handle); });
}

}  // extern "C"
}  // namespace simulator
