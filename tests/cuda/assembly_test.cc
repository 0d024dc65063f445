// Compiles the benchmark's graphs for GPUs that are only named, and hands each kernel to ptxas.

#include <filesystem>
#include <fstream>
#include <map>

#include <fmt/format.h>
#include <gmock/gmock.h>
#include <unistd.h>

#include "benchmarks/trainer.h"
#include "engine/backends.h"
#include "tests/command.h"
#include "tests/inspection.h"

namespace tarry::test {
namespace {

using testing::HasSubstr;

/// By hash, for each graph up to the steady step.
std::map<std::string, std::string> kernels_of(const std::string& workload) {
  lowering::Compiler compiler(engine::backend_for(Target::cuda("compute_80")));
  std::map<std::string, std::string> kernels;
  const auto cut = [&] {
    const proto::Executable executable = compiler.compile(recorded_graph(), {});
    for (const auto& kernel : executable.kernels()) kernels[kernel.hash()] = kernel.code();
    mark_step();
  };
  benchmarks::Trainer trainer(benchmarks::workloads().at(workload));
  trainer.step(cut);
  trainer.step(cut);
  return kernels;
}

void expect_no_spills(const std::map<std::string, std::string>& kernels,
                      const std::vector<std::string>& processors = {"sm_80", "sm_90", "sm_120"}) {
  const std::string file =
      std::filesystem::temp_directory_path() / fmt::format("tarry-kernel-{}.ptx", getpid());
  ASSERT_GE(kernels.size(), 5);
  for (const auto& [hash, ptx] : kernels) {
    std::ofstream(file) << ptx;
    for (const std::string& processor : processors) {
      const Outcome run =
          run_command(fmt::format("'" PTXAS "' -v -arch={} -o /dev/null '{}'", processor, file));
      EXPECT_EQ(run.status, 0) << run.output;
      EXPECT_THAT(run.output, HasSubstr(", 0 bytes spill stores, 0 bytes spill loads")) << ptx;
    }
  }
  std::filesystem::remove(file);
}

class Assembly : public testing::TestWithParam<std::string> {};

TEST_P(Assembly, NoKernelSpillsOnAnyArchitecture) { expect_no_spills(kernels_of(GetParam())); }

INSTANTIATE_TEST_SUITE_P(, Assembly, testing::Values("mlp", "deep", "lstm", "accum"),
                         [](const auto& info) { return info.param; });

/// The tensors are alive, and so their ops are in the recording.
std::map<std::string, std::string> kernels_for(const std::vector<Tensor>& pending) {
  const proto::Executable executable =
      lowering::Compiler(engine::backend_for(Target::cuda("compute_80")))
          .compile(recorded_graph(), {});
  mark_step();
  std::map<std::string, std::string> kernels;
  for (const auto& kernel : executable.kernels()) kernels[kernel.hash()] = kernel.code();
  return kernels;
}

TEST(CustomKernels, OfAnEmbeddingsGradientDoNotSpill) {
  const Tensor x = rand({16'384, 8});
  const Tensor index = randint(16'384, {16'384});
  const Tensor total = rand({16'384, 8});
  mark_step();
  const auto gradient = [&] { return zeros({16'384, 8}).index_add_(0, index, x); };
  expect_no_spills(kernels_for({gradient(), total.add_(gradient())}));
}

TEST(CustomKernels, OfSortsAndScansDoNotSpillOnAnH100) {
  const Tensor x = rand({9000});
  const Tensor index = randint(9, {9000});
  mark_step();
  expect_no_spills(kernels_for({std::get<1>(x.topk(5)), index.argsort(), x.cumsum(0),
                                index.cumsum(0), x.to(kFloat64).prod(0)}),
                   {"sm_90"});
}

std::string only_kernel(const Tensor& pending, const std::string& processor = "compute_80") {
  const proto::Executable executable =
      lowering::Compiler(engine::backend_for(Target::cuda(processor)))
          .compile(recorded_graph(), {});
  EXPECT_EQ(executable.kernels_size(), 1);
  return executable.kernels(0).code();
}

TEST(Kernel, IsACubinForAGpuThatIsNotHere) {
  const Tensor numbers = arange(8);
  EXPECT_THAT(only_kernel(numbers, "sm_120"), testing::StartsWith("\177ELF"));
  for (const auto& [processor, error] :
       {std::pair("sm_1", "expected sm_80 or a later GPU"),
        std::pair("sm_999", "NVJITLINK_ERROR_UNRECOGNIZED_ARCH")}) {
    EXPECT_THAT([&] { only_kernel(numbers, processor); },
                testing::ThrowsMessage<Error>(HasSubstr(error)));
  }
}

TEST(Kernel, MovesSixteenBytesAtATimeAndContractsNothing) {
  const Tensor x = rand({1024});
  mark_step();
  const std::string ptx = only_kernel((x * x).add_(x));
  EXPECT_THAT(ptx, testing::AllOf(HasSubstr("ld.global.v4."), HasSubstr("st.global.v4."),
                                  HasSubstr("mul.rn.f32")));
  EXPECT_THAT(ptx, testing::Not(HasSubstr("fma")));
}

}  // namespace
}  // namespace tarry::test
