// The driver and its libraries fail, and Tarry says so and loses no more than it must.

#include <cublasLt.h>
#include <cuda.h>
#include <nvJitLink.h>

#include "runtime/cuda/cuda_device.h"
#include "tests/cuda/simulated.h"
#include "tests/cuda/small_net.h"

namespace tarry::test {
namespace {

using testing::AllOf;
using testing::Each;
using testing::HasSubstr;
using testing::ThrowsMessage;

using Failure = Simulated;

constexpr int64_t kMebibyte = 1 << 20;

TEST_F(Failure, RunningOutOfMemoryEmptiesTheCacheBeforeItThrows) {
  // On the second GPU, which holds nothing else.
  const auto device = runtime::cuda::make_device(1, /*replay=*/true);
  runtime::Allocator& memory = device->allocator();
  const size_t before = simulator::set_memory_limit(100 * kMebibyte);
  memory.deallocate(memory.allocate(60 * kMebibyte, 0), 60 * kMebibyte, 0);
  const runtime::Buffer held(memory, 64 * kMebibyte);
  EXPECT_EQ(memory.stats().reserved, 64 * kMebibyte);
  EXPECT_THAT([&] { memory.allocate(48 * kMebibyte, 0); },
              ThrowsMessage<Error>(HasSubstr(
                  "out of memory. It was asked for 50331648 bytes while tensors hold 67108864")));
  simulator::set_memory_limit(before);
}

TEST_F(Failure, D12_AStepThatTheDriverHasNoMemoryForLosesNothing) {
  SmallNet net;
  net.step(0);
  const std::vector<double> weights = net.weights();
  const Tensor x = ones({1, SmallNet::kFeatures}).expand({1 << 22, -1});
  const Tensor labels = tensor({1}).expand({1 << 22});
  synchronize();
  const size_t before = simulator::set_memory_limit(200 * kMebibyte);
  EXPECT_THAT([&] { net.step(x, labels, 0.1); }, ThrowsMessage<Error>(HasSubstr("out of memory")));
  simulator::set_memory_limit(before);
  EXPECT_EQ(net.weights(), weights);

  net.step(1);
  SmallNet undisturbed;
  undisturbed.step(0);
  undisturbed.step(1);
  EXPECT_EQ(net.weights(), undisturbed.weights());
}

TEST_F(Failure, TheCacheAlsoMakesRoomForCode) {
  const Tensor x = ones({1000});
  floats(ones({kMebibyte}));
  simulator::fail_call("cuModuleLoadData", CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT_GT(counted([&] { EXPECT_THAT(floats(x.log()), Each(0)); }).calls_to("cuMemFree"), 0);
}

TEST_F(Failure, TheCacheAlsoMakesRoomForALibrary) {
  const Tensor x = ones({3, 19});
  floats(ones({kMebibyte}));
  simulator::fail_call("cublasLtMatmulDescCreate", CUBLAS_STATUS_ALLOC_FAILED);
  EXPECT_GT(counted([&] { EXPECT_THAT(floats(x.matmul(x.t())), Each(19)); }).calls_to("cuMemFree"),
            0);
}

TEST_F(Failure, AMatmulThatFailsOnlyInItsRehearsalStillRuns) {
  const Tensor x = ones({3, 23});
  testing::internal::CaptureStderr();
  simulator::fail_call("cublasLtMatmul", CUBLAS_STATUS_EXECUTION_FAILED);
  EXPECT_THAT(floats(x.matmul(x.t())), Each(23));
  EXPECT_THAT(testing::internal::GetCapturedStderr(), HasSubstr("without a rehearsal"));
}

TEST_F(Failure, AfterAKernelsFaultEveryCallSaysToRestart) {
  const Tensor earlier = tensor({1.0, 2.0});
  synchronize();
  const Tensor later = earlier * 2;
  mark_step();
  simulator::fail_call("cuEventSynchronize", CUDA_ERROR_ILLEGAL_ADDRESS);
  const auto says_so = ThrowsMessage<Error>(
      AllOf(HasSubstr("CUDA_ERROR_ILLEGAL_ADDRESS"), HasSubstr("until the process is restarted")));
  EXPECT_THAT([] { synchronize(); }, says_so);
  EXPECT_THAT([&] { floats(later); }, says_so);
  EXPECT_THAT([&] { floats(earlier); }, says_so);
  EXPECT_THAT([&] { floats(earlier * 2); }, says_so);
  EXPECT_THAT([] { tensor({3.0}); }, says_so);
}

TEST_F(Failure, ADriverThatDoesNotStartIsOneWarning) {
  testing::internal::CaptureStderr();
  for (const CUresult status :
       {CUDA_ERROR_STUB_LIBRARY, CUDA_ERROR_SYSTEM_DRIVER_MISMATCH, CUDA_ERROR_NOT_INITIALIZED}) {
    simulator::fail_call("cuInit", status);
    EXPECT_EQ(cuda::device_count(), 0);
  }
  EXPECT_EQ(testing::internal::GetCapturedStderr(),
            "tarry: warning: no GPU can be used: cuda: cuInit failed with "
            "CUDA_ERROR_SYSTEM_DRIVER_MISMATCH\n");
}

TEST_F(Failure, AHeuristicWithNoAnswerIsNamed) {
  const Tensor x = ones({13, 17}) + arange(17);
  simulator::fail_call("cublasLtMatmulAlgoGetHeuristic", CUBLAS_STATUS_NOT_SUPPORTED);
  EXPECT_THAT([&] { floats(matmul(x, x.t())); },
              ThrowsMessage<Error>(HasSubstr("no algorithm for float32[13, 17] by [17, 13]")));
}

struct Call {
  const char* function;
  int status;
  const char* status_name;
  /// The runs of the graph before the one that makes this call.
  int earlier_runs = 0;
  /// Which of that run's calls of the function it is.
  int nth = 1;
};

std::ostream& operator<<(std::ostream& out, const Call& call) { return out << call.function; }

class FailedCall : public Simulated, public testing::WithParamInterface<Call> {
 protected:
  FailedCall() {
    mark_step();
    for (int i = 0; i < GetParam().earlier_runs; ++i) step();
    synchronize();
    simulator::fail_call(GetParam().function, GetParam().status, GetParam().nth);
  }

  /// Adds two to each element.
  void step() const {
    total_.add_(factor_.matmul(factor_).amax(1));
    mark_step();
  }

  static auto names_the_call() {
    return ThrowsMessage<Error>(
        AllOf(HasSubstr(GetParam().function), HasSubstr(GetParam().status_name)));
  }

  /// A size of its own gives each test a kernel that is new to the compiler.
  static inline int64_t next_side_ = 40;
  int64_t side_ = next_side_++;
  Tensor total_ = zeros({side_});
  Tensor factor_ = (arange(side_) < 2).to(kFloat32).expand({side_, -1}).clone();
};

using BeforeTheFirstLaunch = FailedCall;

TEST_P(BeforeTheFirstLaunch, TheStepIsDroppedAndCanRunAgain) {
  EXPECT_THAT([&] { step(); }, names_the_call());
  EXPECT_THAT(floats(total_), Each(2 * GetParam().earlier_runs));
  step();
  EXPECT_THAT(floats(total_), Each(2 * GetParam().earlier_runs + 2));
}

using InACapture = FailedCall;

TEST_P(InACapture, TheStepRunsWithoutAGraph) {
  testing::internal::CaptureStderr();
  const simulator::Counters calls = counted([&] {
    for (int i = 0; i < 3; ++i) step();
  });
  EXPECT_THAT(testing::internal::GetCapturedStderr(), HasSubstr(GetParam().status_name));
  EXPECT_EQ(calls.calls_to("cuStreamBeginCapture"), 1);
  EXPECT_EQ(calls.graph_launches, 0);
  EXPECT_THAT(floats(total_), Each(8));
}

using AfterTheFirstLaunch = FailedCall;

TEST_P(AfterTheFirstLaunch, OnlyTheStepsOutputsArePoisoned) {
  step();
  const Tensor derived = total_ + 1;
  EXPECT_THAT([] { synchronize(); }, names_the_call());
  EXPECT_NO_THROW(synchronize());
  EXPECT_THAT([&] { floats(total_); }, names_the_call());
  EXPECT_THAT([&] { floats(derived); }, names_the_call());
  EXPECT_EQ(factor_.sum().item<float>(), 2 * side_);
  total_.zero_();
  step();
  EXPECT_THAT(floats(total_), Each(2));
}

#define CALL(function, status, ...) \
  Call { #function, status, #status, __VA_ARGS__ }

INSTANTIATE_TEST_SUITE_P(
    , BeforeTheFirstLaunch,
    testing::Values(CALL(nvJitLinkCreate, NVJITLINK_ERROR_UNRECOGNIZED_ARCH),
                    CALL(nvJitLinkComplete, NVJITLINK_ERROR_INTERNAL),
                    CALL(cuCtxPushCurrent, CUDA_ERROR_INVALID_CONTEXT),
                    CALL(cuModuleLoadData, CUDA_ERROR_INVALID_IMAGE),
                    CALL(cuModuleGetFunction, CUDA_ERROR_NOT_FOUND),
                    CALL(cublasLtMatmulDescCreate, CUBLAS_STATUS_INTERNAL_ERROR),
                    CALL(cublasLtMatmulAlgoGetHeuristic, CUBLAS_STATUS_INTERNAL_ERROR),

                    CALL(cuMemcpyHtoDAsync, CUDA_ERROR_INVALID_VALUE),
                    CALL(cuEventRecord, CUDA_ERROR_UNKNOWN),
                    CALL(cuGraphLaunch, CUDA_ERROR_OUT_OF_MEMORY, 2)),
    testing::PrintToStringParamName());

INSTANTIATE_TEST_SUITE_P(
    , InACapture,
    testing::Values(CALL(cuStreamBeginCapture, CUDA_ERROR_ILLEGAL_STATE, 1),
                    CALL(cuLaunchKernel, CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES, 1),
                    CALL(cuStreamEndCapture, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, 1),
                    CALL(cuGraphInstantiateWithFlags, CUDA_ERROR_OUT_OF_MEMORY, 1)),
    testing::PrintToStringParamName());

INSTANTIATE_TEST_SUITE_P(, AfterTheFirstLaunch,
                         testing::Values(CALL(cublasLtMatmul, CUBLAS_STATUS_EXECUTION_FAILED, 0, 2),
                                         CALL(cuLaunchKernel, CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES),
                                         CALL(cuEventRecord, CUDA_ERROR_UNKNOWN, 0, 2),
                                         CALL(cuEventQuery, CUDA_ERROR_UNKNOWN, 2)),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace tarry::test
