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
    const Target& target = device.target();
    return step_.run(
        device, compilers.try_emplace(target.name(), engine::backend_for(target)).first->second,
        options);
  }

  /// With a compiler that has been told that every number of every kernel varies.
  Values run_general(runtime::Device& device) const {
    static const auto kernels = std::make_shared<lowering::KernelCache>();
    lowering::Compiler compiler(engine::backend_for(device.target()), nullptr, kernels);
    proto::Executable seen = compiler.specialize(step_.graph, {});
    for (proto::Executable::Kernel& kernel : *seen.mutable_kernels())
      std::ranges::fill(*kernel.mutable_pattern(), lowering::kArgument);
    compiler.learn(seen);
    for (const proto::Executable general = compiler.compile(step_.graph, {});
         const auto& kernel : general.kernels())
      EXPECT_EQ(std::ranges::count(kernel.pattern(), lowering::kArgument), kernel.pattern_size());
    return step_.run(device, compiler, {});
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
  expect_right(run_general(session().device()));
}

/// The same kernels, for other processors than this one.
class CpuKernels : public Kernels {
 protected:
  void expect_right_on(const std::string& processor, int threads) const {
    const Target target{.triple = runtime::cpu::host_target().triple, .processor = processor};
    expect_right(run(*engine::open_cpu(threads, target)));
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
