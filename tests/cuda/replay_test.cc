// What a steady step asks of the driver, and that replaying it changes no result.

#include <thread>

#include <cuda.h>

#include "engine/backends.h"
#include "runtime/cuda/cuda_device.h"
#include "tests/closeness.h"
#include "tests/cuda/simulated.h"
#include "tests/cuda/small_net.h"
#include "tests/kernels/captured_step.h"

namespace tarry::test {
namespace {

using testing::Each;

using Replay = Simulated;

TEST_F(Replay, ASteadyStepIsOneUploadAndOneGraphLaunch) {
  SmallNet net;
  const Tensor x = randn({8, SmallNet::kFeatures});
  const Tensor labels = randint(SmallNet::kClasses, {8});
  for (int i = 0; i < 4; ++i) net.step(x, labels, 0.1);

  constexpr int kSteps = 20;
  const simulator::Counters calls = counted([&] {
    for (int i = 0; i < kSteps; ++i) net.step(x, labels, 0.01 * i);
  });
  EXPECT_EQ(calls.uploads, kSteps);
  EXPECT_EQ(calls.graph_launches, kSteps);
  EXPECT_EQ(calls.launches, 0);
  EXPECT_EQ(calls.allocations, 0);
  EXPECT_EQ(calls.host_waits, 0);
  EXPECT_EQ(calls.calls_to("cuStreamBeginCapture"), 0);
}

TEST_F(Replay, G2_AReplayTakesNewScalars) {
  const Tensor x = tensor({4.0});
  const simulator::Counters calls = counted([&] {
    for (const double swept : {-1.0, 0.0, 0.5, 1.0, 2.0, 3.0}) {
      EXPECT_EQ((x * swept + 2.0).item<double>(), 4 * swept + 2);
    }
  });
  EXPECT_EQ(calls.graph_launches, 5);
}

TEST_F(Replay, G3_FreshBatchesAndALargerArenaAreReplayedToo) {
  const auto train = [](const std::function<void(SmallNet&, int first, int last)>& steady) {
    SmallNet net;
    for (int step = 0; step < 6; ++step) net.step(step);
    steady(net, 6, 16);
    net.step(16, /*batch=*/1 << 16);
    for (int step = 17; step < 21; ++step) net.step(step);
    steady(net, 21, 31);
    return net.weights();
  };
  const auto plainly = [](SmallNet& net, int first, int last) {
    for (int step = first; step < last; ++step) net.step(step);
  };
  const std::vector<double> replayed = train([&](SmallNet& net, int first, int last) {
    metrics::clear();
    const simulator::Counters calls = counted([&] { plainly(net, first, last); });
    EXPECT_EQ(calls.graph_launches, last - first);
    EXPECT_EQ(calls.launches + calls.allocations + calls.host_waits, 0);
    EXPECT_EQ(metrics::compile_count(), 0);
  });
  const DeviceGuard guard("cpu");
  EXPECT_TRUE(all_close(replayed, train(plainly)));
}

TEST_F(Replay, G4_AKernelFollowsAMovingBatchInOneCapture) {
  const Tensor data = arange(60).to(kFloat32).view({20, 3});
  const simulator::Counters calls = counted([&] {
    for (int start = 0; start <= 16; ++start) {
      EXPECT_EQ(data.slice(0, start, start + 4).sum().item<float>(), 12 * 3 * start + 66);
    }
  });
  EXPECT_EQ(calls.calls_to("cuStreamBeginCapture"), 1);
  EXPECT_EQ(calls.graph_launches, 16);
}

TEST_F(Replay, G4_AMatmulOfAMovingBatchIsCapturedOnlyIfItsPlacesComeRound) {
  const Tensor data = arange(150).to(kFloat32).view({50, 3});
  const Tensor weight = ones({3, 2});
  const auto three_epochs = [&](int first, int batches) {
    return counted([&] {
      for (int step = 0; step < 3 * batches; ++step) {
        const int start = first + step % batches;
        EXPECT_EQ(matmul(data.slice(0, start, start + 4), weight).sum().item<float>(),
                  2 * (12 * 3 * start + 66));
      }
    });
  };
  EXPECT_EQ(three_epochs(0, 40).calls_to("cuGraphInstantiateWithFlags"), 0);
  const simulator::Counters few = three_epochs(40, 5);
  EXPECT_EQ(few.calls_to("cuGraphInstantiateWithFlags"), 5);
  EXPECT_EQ(few.graph_launches, 10);
}

TEST_F(Replay, CapturesThatAreNeverReplayedStop) {
  const Tensor data = ones({50, 3});
  const Tensor weight = ones({3, 2});
  const simulator::Counters calls = counted([&] {
    for (int step = 0; step < 200; ++step) {
      const int start = step / 2 % 20;
      EXPECT_EQ(matmul(data.slice(0, start, start + 4), weight).sum().item<float>(), 24);
    }
  });
  EXPECT_EQ(calls.calls_to("cuGraphInstantiateWithFlags"), 16);
}

TEST_F(Replay, GoesOnAfterAnIndexOutOfRange) {
  const Tensor table = tensor({10.0, 20.0});
  const auto look_up = [&](int64_t index) {
    return table.gather(0, tensor({index}) * 1).item<float>();
  };
  for (int i = 0; i < 3; ++i) EXPECT_EQ(look_up(1), 20);
  const simulator::Counters calls = counted([&] {
    EXPECT_THAT([&] { look_up(7); },
                testing::ThrowsMessage<Error>(testing::HasSubstr("gather: index 7")));
    EXPECT_EQ(look_up(0), 10);
  });
  EXPECT_EQ(calls.graph_launches, 1);
}

TEST_F(Replay, AHostFarAheadIsHeldBack) {
  const Tensor total = zeros({3});
  const simulator::Counters calls = counted([&] {
    for (int step = 0; step < 1000; ++step) {
      total.add_(tensor({step, step, step}));
      mark_step();
    }
  });
  // At most 64 steps are queued, with an event at each end, and 64 uploads, with one each.
  EXPECT_LE(calls.calls_to("cuEventCreate"), 2 * 64 + 64);
  EXPECT_THAT(floats(total), Each(999 * 1000 / 2));
}

TEST_F(Replay, AnotherLibrarysCaptureOnAnotherThreadIsNotDisturbed) {
  CUcontext context = nullptr;
  CUstream theirs = nullptr;
  ASSERT_EQ(cuDevicePrimaryCtxRetain(&context, 0), CUDA_SUCCESS);
  ASSERT_EQ(cuCtxPushCurrent(context), CUDA_SUCCESS);
  ASSERT_EQ(cuStreamCreate(&theirs, CU_STREAM_NON_BLOCKING), CUDA_SUCCESS);
  ASSERT_EQ(cuStreamBeginCapture(theirs, CU_STREAM_CAPTURE_MODE_GLOBAL), CUDA_SUCCESS);
  std::thread([] {
    for (int i = 0; i < 3; ++i) EXPECT_NO_THROW(EXPECT_THAT(floats(ones({12345}) * i), Each(i)));
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    EXPECT_EQ(cuThreadExchangeStreamCaptureMode(&mode), CUDA_SUCCESS);
    EXPECT_EQ(mode, CU_STREAM_CAPTURE_MODE_GLOBAL);
  }).join();
  CUgraph graph = nullptr;
  EXPECT_EQ(cuStreamEndCapture(theirs, &graph), CUDA_SUCCESS);
  cuGraphDestroy(graph);
  cuStreamDestroy(theirs);
  cuCtxPopCurrent(&context);
  cuDevicePrimaryCtxRelease(0);
}

// The simulated cuBLASLt holds each operand to the alignment that its plan was promised.
TEST_F(Replay, MatmulsUseTemporariesThatLieInsideAnOutput) {
  const CapturedStep step = CapturedStep::of([] {
    const auto numbers = [](int64_t rows, int64_t columns) {
      std::vector<float> values(rows * columns);
      for (size_t i = 0; i < values.size(); ++i) values[i] = static_cast<float>(i % 3);
      return tensor(values, {rows, columns});
    };
    const Tensor first = matmul(numbers(7, 5), numbers(5, 9));
    const Tensor second = matmul(numbers(9, 5), numbers(5, 3));
    return std::vector{matmul(matmul(first, second), numbers(3, 101))};
  });
  const auto device = runtime::cuda::make_device(0, /*replay=*/true);
  lowering::Compiler compiler(engine::backend_for(device->target()));
  // Donors would take the temporaries first.
  const lowering::Options options{.donate = false};
  const proto::Executable executable = compiler.compile(step.graph, options);
  EXPECT_TRUE(std::ranges::any_of(executable.steps(), [](const auto& each) {
    return each.has_call() && each.call().results(0).buffer().plus() > 0;
  }));
  EXPECT_TRUE(step.agrees_with_interpreter(step.run(*device, compiler, options)));
}

TEST_F(Replay, CanBeTurnedOff) {
  const CapturedStep step = CapturedStep::of([] { return std::vector{arange(5) * 2}; });
  const auto graph_launches = [&](bool replay) {
    const auto device = runtime::cuda::make_device(0, replay);
    const auto executable = device->load(
        lowering::Compiler(engine::backend_for(device->target())).compile(step.graph, {}));
    return counted([&] {
             for (int i = 0; i < 3; ++i) device->stream().run(executable, {}, step.scalars);
             device->stream().synchronize();
           })
        .graph_launches;
  };
  EXPECT_EQ(graph_launches(true), 2);
  EXPECT_EQ(graph_launches(false), 0);
}

}  // namespace
}  // namespace tarry::test
