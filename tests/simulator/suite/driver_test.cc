// Devices, contexts, memory and modules.

#include <bit>
#include <cmath>
#include <thread>

#include "tests/simulator/suite/gpu_fixture.h"

namespace simulator {
namespace {

using DriverApi = GpuFixture;

int attribute(CUdevice_attribute which) {
  int value = 0;
  EXPECT_OK(cuDeviceGetAttribute(&value, which, 0));
  return value;
}

TEST_F(DriverApi, DescribesTwoH100s) {
  int count = 0;
  EXPECT_OK(cuDeviceGetCount(&count));
  EXPECT_EQ(count, 2);
  EXPECT_EQ(attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR), 9);
  EXPECT_EQ(attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT), 132);
  CUdevice device = 0;
  EXPECT_EQ(cuDeviceGet(&device, 2), CUDA_ERROR_INVALID_DEVICE);
}

TEST_F(DriverApi, NamesItsStatuses) {
  const char* name = nullptr;
  EXPECT_OK(cuGetErrorName(CUDA_ERROR_OUT_OF_MEMORY, &name));
  EXPECT_STREQ(name, "CUDA_ERROR_OUT_OF_MEMORY");
}

TEST_F(DriverApi, TheCurrentContextIsPerThread) {
  std::thread([] {
    CUdeviceptr address = 0;
    EXPECT_EQ(cuMemAlloc(&address, 4), CUDA_ERROR_INVALID_CONTEXT);
  }).join();
  expect_violation(Fault::kMisuse, "no current context");
}

TEST_F(DriverApi, DevicesMeetOnlyThroughCopies) {
  CUfunction read = compile("ld.global.b32 %r0, [%in];");
  CUcontext second = nullptr;
  EXPECT_OK(cuDevicePrimaryCtxRetain(&second, 1));
  EXPECT_OK(cuCtxPushCurrent(second));
  const CUdeviceptr far = allocate(4);
  CUstream far_stream = new_stream();
  launch(far_stream, read, 1, 1, 0, far);
  expect_violation(Fault::kMisuse, "the function belongs to device 0");
  EXPECT_OK(cuMemsetD32Async(far, 8, 1, far_stream));
  CUevent filled = record(far_stream);
  EXPECT_OK(cuCtxPopCurrent(nullptr));

  const CUdeviceptr near = allocate(4);
  EXPECT_OK(cuStreamWaitEvent(stream(), filled, 0));
  EXPECT_OK(cuMemcpyDtoDAsync(near, far, 4, stream()));
  EXPECT_EQ(download(near, 1), Words{8});
  EXPECT_OK(launch(stream(), read, 1, 1, 0, far));
  expect_violation(Fault::kOutOfBounds, "out of reach of device 0");
  EXPECT_OK(cuDevicePrimaryCtxRelease(1));
}

TEST_F(DriverApi, FreshMemoryIsPoisoned) {
  const CUdeviceptr fresh = allocate(8);
  EXPECT_TRUE(std::isnan(download<float>(fresh, 1)[0]));
  EXPECT_TRUE(std::isnan(download<double>(fresh, 1)[0]));
}

TEST_F(DriverApi, BlocksAreAlignedNoBetterThanPromised) { EXPECT_EQ(allocate(4096) % 512, 256U); }

TEST_F(DriverApi, TheHostCannotTouchDeviceMemory) {
  auto* pointer = std::bit_cast<volatile uint32_t*>(allocate(4));
  EXPECT_DEATH(*pointer = 1, "");
}

TEST_F(DriverApi, CopiesAreChecked) {
  const CUdeviceptr block = allocate(16);
  cuMemcpyDtoDAsync(block, block + 4, 8, stream());
  expect_violation(Fault::kMisuse, "overlap");
  cuMemcpyDtoDAsync(allocate(16), block + 4, 16, stream());
  expect_violation(Fault::kOutOfBounds);
  cuMemsetD32Async(block + 2, 0, 1, stream());
  expect_violation(Fault::kMisaligned);
}

TEST_F(DriverApi, StaleHandlesAndDoubleFreesAreCaught) {
  const CUdeviceptr block = allocate(4);
  EXPECT_OK(cuMemFree(block));
  cuMemFree(block);
  expect_violation(Fault::kMisuse, "not the start of a live block");
  CUstream gone = new_stream();
  EXPECT_OK(cuStreamDestroy(gone));
  EXPECT_EQ(cuStreamSynchronize(gone), CUDA_ERROR_INVALID_HANDLE);
  expect_violation(Fault::kMisuse, "not a live stream");
}

TEST_F(DriverApi, OnlyImagesForTheDeviceLoad) {
  CUmodule module = nullptr;
  for (const int sm : {80, 120}) {
    EXPECT_EQ(cuModuleLoadData(&module, assemble(kernel_ptx(""), sm).c_str()),
              CUDA_ERROR_NO_BINARY_FOR_GPU);
  }
  EXPECT_EQ(cuModuleLoadData(&module, "neither PTX nor a cubin"), CUDA_ERROR_INVALID_IMAGE);

  std::string altered = assemble(kernel_ptx(""));
  altered[altered.size() / 2] ^= 1;
  EXPECT_EQ(cuModuleLoadData(&module, altered.c_str()), CUDA_ERROR_INVALID_IMAGE);
  expect_violation(Fault::kMisuse, "PTX is unknown");

  CUfunction kernel = nullptr;
  EXPECT_EQ(cuModuleGetFunction(&kernel, load(kernel_ptx("")), "other"), CUDA_ERROR_NOT_FOUND);
}

TEST_F(DriverApi, AKernelIsFoundByItsOwnNameOnly) {
  for (const std::string name : {"add", "_2", "Exp_sum_bf16_0"}) {
    std::string ptx = kernel_ptx("st.global.b32 [%mine], 7;");
    CUmodule module = load(ptx.replace(ptx.find(" k(") + 1, 1, name));
    CUfunction missing = nullptr;
    EXPECT_EQ(cuModuleGetFunction(&missing, module, "kernel"), CUDA_ERROR_NOT_FOUND);
    const CUdeviceptr out = upload(Words{0});
    EXPECT_OK(launch(stream(), function(module, name), 1, 1, out));
    EXPECT_EQ(download(out, 1), Words{7});
  }
}

TEST_F(DriverApi, LocalMemoryIsWhatTheAssemblerReports) {
  const auto local_bytes = [](std::string_view body) {
    int bytes = -1;
    EXPECT_OK(cuFuncGetAttribute(&bytes, CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES, compile(body)));
    return bytes;
  };
  EXPECT_EQ(local_bytes(""), 0);
  EXPECT_EQ(local_bytes(R"(
    .local .b32 depot[64];
    mov.b64 %rd0, depot;
    mad.wide.u32 %rd1, %t, 4, %rd0; st.local.b32 [%rd1], %t;
    mad.wide.u32 %rd1, %b, 4, %rd0; ld.local.b32 %r0, [%rd1];
    st.global.b32 [%mine], %r0;)"),
            256);
}

}  // namespace
}  // namespace simulator
