#include "tests/simulator/driver/driver.h"

#include <algorithm>
#include <bit>
#include <cstdio>
#include <cstdlib>
#include <thread>
#include <utility>

#include <pthread.h>

namespace simulator {
namespace {

/// Runs after the program's own destructors. Work that nobody waited for may hold a violation too.
[[gnu::destructor]] void fail_on_untaken_violations() {
  Driver& driver = Driver::instance();
  // In a forked child, the mutex may belong to a thread that no longer exists.
  const std::unique_lock lock(driver.mutex, std::try_to_lock);
  if (!lock.owns_lock()) return;
  driver.timeline.complete(driver.timeline.pending());
  if (driver.ledger.violations.empty()) return;
  fmt::print(stderr, "simulated GPU: failing the process for a violation that no test took: {}\n",
             driver.ledger.violations.front().message);
  std::fflush(nullptr);
  std::_Exit(EXIT_FAILURE);
}

}  // namespace

Driver& Driver::instance() {
  static auto* const driver = new Driver();
  return *driver;
}

std::vector<CUcontext>& Driver::context_stack() {
  // Not a thread_local vector: the main thread's would be destroyed before the static destructors
  // that still release device memory. A key's destructor runs only when another thread ends.
  using Stack = std::vector<CUcontext>;
  static const pthread_key_t key = [] {
    pthread_key_t created{};
    pthread_key_create(&created, [](void* stack) { delete static_cast<Stack*>(stack); });
    return created;
  }();
  if (pthread_getspecific(key) == nullptr) pthread_setspecific(key, new Stack());
  return *static_cast<Stack*>(pthread_getspecific(key));
}

CUstreamCaptureMode& Driver::capture_mode() {
  thread_local CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
  return mode;
}

Context& Driver::context(CUcontext handle) {
  for (Context& context : contexts) {
    if (handle != reinterpret_cast<CUcontext>(&context)) continue;
    if (context.retains == 0) {
      violate(Fault::kMisuse, CUDA_ERROR_CONTEXT_IS_DESTROYED,
              "the context of device {} has been released", context.device);
    }
    return context;
  }
  violate(Fault::kMisuse, CUDA_ERROR_INVALID_CONTEXT, "{:#x} is not a context",
          std::bit_cast<uintptr_t>(handle));
}

Context& Driver::current_context() {
  if (context_stack().empty()) {
    violate(Fault::kMisuse, CUDA_ERROR_INVALID_CONTEXT, "this thread has no current context");
  }
  return context(context_stack().back());
}

void Driver::check_current(int device, std::string_view noun) {
  const int current = current_context().device;
  if (device != current) {
    violate(Fault::kMisuse, CUDA_ERROR_INVALID_HANDLE,
            "the {} belongs to device {}, but the context of device {} is current", noun, device,
            current);
  }
}

Stream& Driver::stream(CUstream handle) {
  const bool is_legacy = handle == nullptr || handle == CU_STREAM_LEGACY;
  return is_legacy ? current_context().legacy_stream : streams.at(handle);
}

Stream& Driver::use_stream(CUstream handle) {
  Stream& used = stream(handle);
  if (used.is_blocking && !used.capture) {
    used.clock.include(contexts[used.device].legacy_stream.clock);
  } else if (used.is_legacy) {
    for (const auto& [other_handle, other] : streams) {
      if (!other.is_blocking || other.device != used.device) continue;
      check_not_captured(other, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
      used.clock.include(other.clock);
    }
  }
  return used;
}

void Driver::submit(CUstream handle, Work work) {
  Stream& target = use_stream(handle);
  check_current(target.device, "stream");
  work.device = target.device;
  auto shared = std::make_shared<const Work>(std::move(work));

  if (!target.capture) {
    if (shared->kind == Work::kKernel) ++ledger.counters.launches;
    timeline.enqueue(std::move(shared), target.track, target.clock);
    return;
  }
  if (target.capture->is_invalidated) {
    violate(Fault::kIllegalCapture, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED,
            "the stream's capture has been invalidated");
  }
  std::vector<Graph::Node>& nodes = target.capture->graph.nodes;
  nodes.push_back({std::move(shared), target.branch, target.captured});
  target.captured.include(target.branch, nodes.size());
}

CUresult Driver::wait(const Clock& clock) {
  ++ledger.counters.host_waits;
  timeline.complete(clock);
  return ledger.sticky_status;
}

void Driver::check_safe_during_captures() {
  for (const auto& [handle, stream] : streams) {
    if (!stream.capture) continue;
    const Capture& capture = *stream.capture;
    const CUstreamCaptureMode laxer = std::max(capture.mode, capture_mode());
    if (laxer == CU_STREAM_CAPTURE_MODE_GLOBAL || (laxer == CU_STREAM_CAPTURE_MODE_THREAD_LOCAL &&
                                                   capture.thread == std::this_thread::get_id())) {
      check_not_captured(stream);
    }
  }
}

void check_not_captured(const Progress& point, CUresult status) {
  if (!point.capture) return;
  point.capture->is_invalidated = true;
  violate(Fault::kIllegalCapture, status, "a stream capture does not allow this call");
}

}  // namespace simulator
