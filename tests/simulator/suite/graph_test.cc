#include <functional>
#include <thread>

#include "tests/simulator/suite/gpu_fixture.h"

namespace simulator {
namespace {

class Graphs : public GpuFixture {
 protected:
  static constexpr std::string_view kIncrement =
      "ld.global.b32 %r0, [%mine]; add.s32 %r0, %r0, 1; st.global.b32 [%mine], %r0;";

  void begin(CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_THREAD_LOCAL) const {
    EXPECT_OK(cuStreamBeginCapture(stream(), mode));
  }
  CUgraph end(CUresult expected = CUDA_SUCCESS) const {
    CUgraph graph = nullptr;
    EXPECT_EQ(cuStreamEndCapture(stream(), &graph), expected);
    return graph;
  }
  CUgraphExec instantiate() const {
    CUgraph graph = end();
    CUgraphExec executable = nullptr;
    EXPECT_OK(cuGraphInstantiateWithFlags(&executable, graph, 0));
    EXPECT_OK(cuGraphDestroy(graph));
    return executable;
  }
  CUstreamCaptureStatus status() const {
    CUstreamCaptureStatus result = CU_STREAM_CAPTURE_STATUS_NONE;
    EXPECT_OK(cuStreamIsCapturing(stream(), &result));
    return result;
  }
  /// A second stream in the capture.
  CUstream fork() const {
    CUstream side = new_stream();
    EXPECT_OK(cuStreamWaitEvent(side, record(stream()), 0));
    return side;
  }
};

TEST_F(Graphs, CapturedWorkRunsOnlyWhenReplayed) {
  CUfunction increment = compile(kIncrement);
  const CUdeviceptr count = upload(Words{0});
  begin();
  EXPECT_EQ(status(), CU_STREAM_CAPTURE_STATUS_ACTIVE);
  EXPECT_OK(launch(stream(), increment, 1, 1, count));
  EXPECT_OK(launch(stream(), increment, 1, 1, count));
  CUgraphExec graph = instantiate();
  EXPECT_EQ(download(count, 1), Words{0});

  for (int i = 0; i < 3; ++i) EXPECT_OK(cuGraphLaunch(graph, stream()));
  EXPECT_OK(cuGraphExecDestroy(graph));
  EXPECT_EQ(download(count, 1), Words{6});
  EXPECT_EQ(counters().launches, 0U);
  EXPECT_EQ(counters().graph_launches, 3U);
}

TEST_F(Graphs, EachReplayReadsPinnedMemoryAfresh) {
  uint32_t* staging = allocate_pinned(1);
  const CUdeviceptr word = allocate(4);
  begin();
  EXPECT_OK(cuMemcpyHtoDAsync(word, staging, 4, stream()));
  CUgraphExec graph = instantiate();
  for (const uint32_t value : {1, 2}) {
    *staging = value;
    EXPECT_OK(cuGraphLaunch(graph, stream()));
    EXPECT_EQ(download(word, 1), Words{value});
  }
  EXPECT_EQ(counters().uploads, 2U);
}

TEST_F(Graphs, BranchesAreOrderedByTheirEventsAlone) {
  CUfunction increment = compile(kIncrement);
  const CUdeviceptr count = upload(Words{0});
  const auto replay_diamond = [&](bool races) {
    begin();
    EXPECT_OK(launch(stream(), increment, 1, 1, count));
    CUstream side = fork();
    EXPECT_OK(launch(side, increment, 1, 1, count));
    if (races) EXPECT_OK(launch(stream(), increment, 1, 1, count));
    EXPECT_OK(cuStreamWaitEvent(stream(), record(side), 0));
    EXPECT_OK(launch(stream(), increment, 1, 1, count));
    EXPECT_OK(cuGraphLaunch(instantiate(), stream()));
  };
  replay_diamond(false);
  EXPECT_EQ(download(count, 1), Words{3});
  replay_diamond(true);
  expect_violation(Fault::kStreamRace);
}

TEST_F(Graphs, AnUnjoinedBranchIsCaught) {
  const CUdeviceptr word = allocate(4);
  begin();
  EXPECT_OK(cuMemsetD32Async(word, 0, 1, fork()));
  end(CUDA_ERROR_STREAM_CAPTURE_UNJOINED);
  expect_violation(Fault::kIllegalCapture, "does not wait for a fill");
}

TEST_F(Graphs, AnIllegalCallInvalidatesTheCapture) {
  CUdeviceptr word = allocate(4);
  CUevent outside = record(stream());
  uint32_t pageable = 0;
  const std::vector<std::function<CUresult()>> calls = {
      [&] { return cuMemAlloc(&word, 4); },
      [&] { return cuMemFree(word); },
      [&] { return cuStreamSynchronize(stream()); },
      [&] { return cuCtxSynchronize(); },
      [&] { return cuEventQuery(outside); },
      [&] { return cuStreamWaitEvent(stream(), outside, 0); },
      [&] { return cuMemcpyHtoDAsync(word, &pageable, 4, stream()); },
  };
  for (const auto& illegal : calls) {
    begin();
    EXPECT_NE(illegal(), CUDA_SUCCESS);
    EXPECT_EQ(status(), CU_STREAM_CAPTURE_STATUS_INVALIDATED);
    EXPECT_EQ(end(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED), nullptr);
    expect_violation(Fault::kIllegalCapture);
  }
}

TEST_F(Graphs, OnlyAGlobalCaptureBindsOtherThreads) {
  CUcontext context = nullptr;
  EXPECT_OK(cuCtxGetCurrent(&context));
  const auto allocate_elsewhere = [&](CUresult expected) {
    std::thread([&] {
      CUdeviceptr word = 0;
      EXPECT_OK(cuCtxSetCurrent(context));
      EXPECT_EQ(cuMemAlloc(&word, 4), expected);
    }).join();
  };
  begin();
  allocate_elsewhere(CUDA_SUCCESS);
  end();
  begin(CU_STREAM_CAPTURE_MODE_GLOBAL);
  allocate_elsewhere(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  end(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
  expect_violation(Fault::kIllegalCapture);
}

TEST_F(Graphs, AThreadChoosesWhichCapturesBindIt) {
  CUdeviceptr word = 0;
  const auto allocate_in = [&](CUstreamCaptureMode mode) {
    EXPECT_OK(cuThreadExchangeStreamCaptureMode(&mode));
    EXPECT_EQ(mode, CU_STREAM_CAPTURE_MODE_GLOBAL);
    const CUresult result = cuMemAlloc(&word, 4);
    EXPECT_OK(cuThreadExchangeStreamCaptureMode(&mode));
    return result;
  };
  CUcontext context = nullptr;
  EXPECT_OK(cuCtxGetCurrent(&context));
  begin(CU_STREAM_CAPTURE_MODE_GLOBAL);
  std::thread([&] {
    EXPECT_OK(cuCtxSetCurrent(context));
    EXPECT_OK(allocate_in(CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
  }).join();
  EXPECT_OK(allocate_in(CU_STREAM_CAPTURE_MODE_RELAXED));
  EXPECT_EQ(allocate_in(CU_STREAM_CAPTURE_MODE_THREAD_LOCAL),
            CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  end(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
  expect_violation(Fault::kIllegalCapture);
}

TEST_F(Graphs, AReplayOverFreedMemoryIsCaught) {
  const CUdeviceptr word = allocate(4);
  begin();
  EXPECT_OK(cuMemsetD32Async(word, 0, 1, stream()));
  CUgraphExec graph = instantiate();
  EXPECT_OK(cuMemFree(word));
  EXPECT_OK(cuGraphLaunch(graph, stream()));
  expect_violation(Fault::kStreamRace, "the host freed");
}

TEST_F(Graphs, AnInjectedFailureStillEndsTheCapture) {
  begin();
  fail_call("cuStreamEndCapture", CUDA_ERROR_OUT_OF_MEMORY);
  end(CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT_EQ(status(), CU_STREAM_CAPTURE_STATUS_NONE);
}

}  // namespace
}  // namespace simulator
