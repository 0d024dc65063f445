// Compiled code against the reference interpreter.

#include <bit>
#include <map>

#include <gtest/gtest.h>

#include "runtime/cpu/cpu_device.h"
#include "tests/kernels/captured_step.h"
#include "tests/kernels/cases.h"
#include "tests/session.h"

namespace tarry::test {
namespace {

using Values = std::vector<oracle::Value>;

class Kernels : public testing::TestWithParam<KernelCase> {
 protected:
  Values run(runtime::Device& device, const lowering::Options& options = {}) const {
    static std::map<std::string, lowering::Compiler> compilers;
    const runtime::Target& target = device.target();
    return step_.run(device, compilers.try_emplace(target.name(), target).first->second, options);
  }

  void expect_right(const Values& actual) const {
    EXPECT_TRUE(step_.agrees_with_interpreter(actual));
  }

 private:
  CapturedStep step_ = CapturedStep::of(GetParam().record);
};

TEST_P(Kernels, MatchTheOracleWithOrWithoutDonation) {
  const Values donated = run(session().device());
  expect_right(donated);
  EXPECT_EQ(run(session().device(), {.donate = false}), donated);
}

TEST_P(Kernels, MatchTheOracleWithExtentsAsArguments) {
  expect_right(run(session().device(), {.dynamic_extents = true}));
}

/// The same kernels, for other processors than this one.
class CpuKernels : public Kernels {
 protected:
  void expect_right_on(const std::string& processor, int threads) const {
    const runtime::Target target{.triple = runtime::cpu::host_target().triple,
                                 .processor = processor};
    expect_right(run(*runtime::cpu::make_device(threads, target)));
  }
};

TEST_P(CpuKernels, MatchTheOracleWithBaselineVectors) { expect_right_on("generic", 1); }

TEST_P(CpuKernels, MatchTheOracleWithAvx2OnThreeThreads) {
  if (runtime::cpu::host_target().features.find("+avx2") == std::string::npos) {
    GTEST_SKIP() << "this processor has no AVX2";
  }
  expect_right_on("x86-64-v3", 3);
}

std::string name_of(const testing::TestParamInfo<KernelCase>& info) { return info.param.name; }

INSTANTIATE_TEST_SUITE_P(, Kernels, testing::ValuesIn(kernel_cases()), name_of);
INSTANTIATE_TEST_SUITE_P(, CpuKernels, testing::ValuesIn(kernel_cases()), name_of);

}  // namespace
}  // namespace tarry::test
