#include <cstdlib>
#include <filesystem>
#include <fstream>

#include <cublasLt.h>
#include <nvJitLink.h>

#include "tests/scoped_variable.h"
#include "tests/scratch_folder.h"
#include "tests/simulator/suite/gpu_fixture.h"

namespace simulator {
namespace {

using Control = GpuFixture;

TEST_F(Control, CountsCalls) {
  upload(Words{1});
  allocate_pinned(1);
  const Counters counted = counters();
  EXPECT_EQ(counted.calls_to("cuMemAlloc"), 1U);
  EXPECT_EQ(counted.calls_to("cuLaunchKernel"), 0U);
  EXPECT_EQ(counted.allocations, 2U);
  EXPECT_EQ(counted.uploads, 1U);
  reset_counters();
  EXPECT_TRUE(counters().calls.empty());
}

TEST_F(Control, FailsTheNthCallOfAFunction) {
  CUdeviceptr address = 0;
  fail_call("cuMemAlloc", CUDA_ERROR_UNKNOWN, 2);
  EXPECT_OK(cuMemAlloc(&address, 4));
  EXPECT_OK(cuCtxSynchronize());
  EXPECT_EQ(cuMemAlloc(&address, 4), CUDA_ERROR_UNKNOWN);
  EXPECT_OK(cuMemAlloc(&address, 4));
}

TEST_F(Control, FailsAnyFunctionOfAnyLibrary) {
  unsigned major = 0;
  unsigned minor = 0;
  cublasLtHandle_t handle = nullptr;
  fail_call("", NVJITLINK_ERROR_INTERNAL, 2);
  fail_call("cublasLtCreate", CUBLAS_STATUS_ALLOC_FAILED);
  EXPECT_OK(cuCtxSynchronize());
  EXPECT_EQ(nvJitLinkVersion(&major, &minor), NVJITLINK_ERROR_INTERNAL);
  EXPECT_EQ(cublasLtCreate(&handle), CUBLAS_STATUS_ALLOC_FAILED);

  fail_call("", CUDA_ERROR_UNKNOWN);
  EXPECT_EQ(cancel_failures(), 1U);
  EXPECT_OK(nvJitLinkVersion(&major, &minor));
  EXPECT_EQ(major, 13U);
}

TEST_F(Control, KeepsACubinForEachPtxAndArchitecture) {
  const tarry::test::ScratchFolder folder;
  const tarry::test::ScopedVariable variable("SIMULATED_GPU_CUBIN_DIR", folder.path().c_str());
  const std::string ptx = kernel_ptx("");
  const std::string first = assemble(ptx);
  EXPECT_EQ(assemble(ptx), first);
  EXPECT_EQ(counters().calls_to("nvJitLinkComplete"), 2U);

  // Only a cubin that comes from the folder has this byte.
  std::ofstream(std::filesystem::directory_iterator(folder.path())->path(), std::ios::app) << '!';
  EXPECT_EQ(assemble(ptx), first + '!');
  EXPECT_FALSE(assemble(ptx, 80).starts_with(first));
  EXPECT_FALSE(assemble(kernel_ptx("st.global.b32 [%mine], 7;")).starts_with(first));
}

TEST_F(Control, LimitsMemory) {
  const size_t before = set_memory_limit(1000);
  const CUdeviceptr first = allocate(600);
  size_t free = 0;
  size_t total = 0;
  EXPECT_OK(cuMemGetInfo(&free, &total));
  EXPECT_EQ(free, 400U);
  CUdeviceptr second = 0;
  EXPECT_EQ(cuMemAlloc(&second, 600), CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT_OK(cuMemFree(first));
  EXPECT_OK(cuMemAlloc(&second, 600));
  set_memory_limit(before);
}

TEST_F(Control, ShowsLoadedPtx) {
  const std::string ptx = kernel_ptx("");
  CUmodule module = load(ptx);
  EXPECT_EQ(loaded_ptx(), std::vector{ptx});
  EXPECT_OK(cuModuleUnload(module));
  EXPECT_TRUE(loaded_ptx().empty());
}

TEST_F(Control, AnErrorSticksUntilItIsTaken) {
  run("trap;", 1, 1);
  CUdeviceptr address = 0;
  EXPECT_EQ(cuMemAlloc(&address, 4), CUDA_ERROR_LAUNCH_FAILED);
  EXPECT_EQ(take_violations().size(), 1U);
  EXPECT_OK(cuMemAlloc(&address, 4));
}

TEST_F(Control, AnInjectedFaultOfAKernelSticksToo) {
  fail_call("cuCtxSynchronize", CUDA_ERROR_MISALIGNED_ADDRESS);
  EXPECT_EQ(cuCtxSynchronize(), CUDA_ERROR_MISALIGNED_ADDRESS);
  CUdeviceptr address = 0;
  EXPECT_EQ(cuMemAlloc(&address, 4), CUDA_ERROR_MISALIGNED_ADDRESS);
  EXPECT_TRUE(take_violations().empty());
  EXPECT_OK(cuMemAlloc(&address, 4));
}

TEST_F(Control, AViolationThatNobodyWaitedForFailsTheProcess) {
  CUfunction trap = compile("trap;");
  EXPECT_EXIT(std::exit(launch(stream(), trap, 1, 1, 0)), testing::ExitedWithCode(1),
              "no test took: kernel k");
}

}  // namespace
}  // namespace simulator
