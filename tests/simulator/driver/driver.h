#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include <cuda.h>

#include "tests/simulator/driver/handles.h"
#include "tests/simulator/driver/ledger.h"
#include "tests/simulator/driver/module.h"
#include "tests/simulator/driver/settings.h"
#include "tests/simulator/driver/stream.h"
#include "tests/simulator/driver/timeline.h"
#include "tests/simulator/memory/address_space.h"
#include "tests/simulator/ptx/executor.h"

namespace simulator {

/// A device's primary context, the only kind there is.
struct Context {
  int device = 0;
  int retains = 0;
  Stream legacy_stream;
};

/// The state that all the libraries share. Every call holds the mutex from start to end, and work
/// runs on the thread that waits for it.
struct Driver {
  /// Never destroyed, since static destructors call into it.
  static Driver& instance();

  std::mutex mutex;
  Settings settings = Settings::from_environment();
  bool is_initialized = false;
  Ledger ledger;
  AddressSpace memory;
  ptx::Executor executor{settings.seed};
  Timeline timeline{memory, ledger};

  /// One for each device. A context's handle is its address.
  std::vector<Context> contexts;
  Handles<CUstream, Stream> streams{"stream"};
  Handles<CUevent, Event> events{"event"};
  Handles<CUmodule, Module> modules{"module"};
  Handles<CUfunction, Function> functions{"function"};
  Handles<CUgraph, Graph> graphs{"graph"};
  Handles<CUgraphExec, ExecutableGraph> executable_graphs{"executable graph"};

  /// The calling thread's stack of contexts.
  static std::vector<CUcontext>& context_stack();
  /// Which captures forbid the calling thread the calls that they cannot record.
  static CUstreamCaptureMode& capture_mode();
  Context& context(CUcontext handle);
  /// The calling thread's context, which must be retained.
  Context& current_context();
  /// Checks that an object of this device belongs to the current context.
  void check_current(int device, std::string_view noun);

  /// A created stream, or the current context's legacy stream.
  Stream& stream(CUstream handle);
  /// The same for a call that orders or waits: the stream first takes in what the legacy stream's
  /// rules make it follow.
  Stream& use_stream(CUstream handle);
  /// Queues work on a stream of the current context, or adds it to the stream's capture.
  void submit(CUstream handle, Work work);
  /// Runs what the host waits for, and returns the sticky status.
  CUresult wait(const Clock& clock);

  /// For a call that a capture cannot record: fails if a capture forbids it to this thread.
  void check_safe_during_captures();
};

/// Fails, and invalidates the capture, if the stream or event is part of one.
void check_not_captured(const Progress& point,
                        CUresult status = CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);

}  // namespace simulator
