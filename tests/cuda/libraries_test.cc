// Tarry's tables against NVIDIA's own files, which the stand-ins could not show to differ.

#include <filesystem>
#include <tuple>

#include <gtest/gtest.h>

#include "support/nvidia/blas.h"
#include "support/nvidia/driver.h"
#include "support/nvidia/fft.h"
#include "support/nvidia/nccl.h"
#include "support/nvidia/solver.h"

namespace tarry::nvidia {
namespace {

template <typename Table>
void expect_every_entry_point_in(const char* path) {
  if (!std::filesystem::exists(path)) GTEST_SKIP() << "there is no " << path;
  EXPECT_NO_THROW(std::ignore = Table{.library = SharedLibrary(path, path)});
}

TEST(EntryPoints, AreInTheDriversStub) {
  expect_every_entry_point_in<Driver>(TARRY_CUDA_LIBRARIES "/stubs/libcuda.so");
}

TEST(EntryPoints, AreInCublasLt) {
  expect_every_entry_point_in<Blas>(TARRY_CUDA_LIBRARIES "/libcublasLt.so.13");
}

TEST(EntryPoints, AreInCufftCusolverAndCublas) {
  expect_every_entry_point_in<Fft>(TARRY_CUDA_LIBRARIES "/libcufft.so.12");
  expect_every_entry_point_in<Solver>(TARRY_CUDA_LIBRARIES "/libcusolver.so.12");
  expect_every_entry_point_in<SolverBlas>(TARRY_CUDA_LIBRARIES "/libcublas.so.13");
}

TEST(EntryPoints, AreInNccl) {
  expect_every_entry_point_in<Nccl>(TARRY_CUDA_LIBRARIES "/libnccl.so.2");
}

}  // namespace
}  // namespace tarry::nvidia
