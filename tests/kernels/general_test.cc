// Kernels that take their sizes as arguments, against the interpreter and against exact kernels.

#include <gtest/gtest.h>

#include "engine/backends.h"
#include "tests/inspection.h"
#include "tests/kernels/captured_step.h"

namespace tarry::test {
namespace {

using Tensors = std::vector<Tensor>;

/// On each side of a vector, of several, of a warp, of a block and of the CPU's share of a row.
constexpr std::array kSizes = {1,  2,  3,  4,  5,  7,   8,   9,   15,   16,   17,
                               31, 32, 33, 63, 65, 255, 256, 257, 2047, 2048, 2049};

Tensor reals(const Dims& shape) {
  const Tensor x = rand(shape) - 0.4;
  mark_step();
  return x;
}

struct Case {
  const char* name;
  Tensors (*record)(int64_t size);
};

constexpr std::array kCases = {
    Case{"RowsOfAnyLength",
         [](int64_t n) -> Tensors {
           const Tensor x = reals({3, n});
           return {softmax(x, 1), x.tanh().mean(1), x.amax(1)};
         }},
    Case{"AnyNumberOfRows",
         [](int64_t n) -> Tensors {
           const Tensor x = reals({n, 12});
           const Tensor bias = reals(12);
           return {softmax(x + bias, 1), (x * x).mean(0)};
         }},
    Case{"AnyNumberOfColumns",
         [](int64_t n) -> Tensors {
           const Tensor x = reals({5, n});
           const Tensor scale = reals({5, 1});
           return {x * scale, x.exp().sum(0)};
         }},
    Case{"Transposes",
         [](int64_t n) -> Tensors {
           const Tensor x = reals({n, 17});
           return {x.t().contiguous(), cat({x, x.slice(0, 0, 1)})};
         }},
    Case{"LookUps",
         [](int64_t n) -> Tensors {
           const Tensor index = randint(n, 6);
           const Tensor table = reals({n, 3}).requires_grad_();
           const Tensor rows = table.index_select(0, index);
           (rows * rows).sum().backward();
           return {rows.detach(), table.grad()};
         }},
};

class GeneralKernels : public FreshSession, public testing::WithParamInterface<Case> {};

TEST_P(GeneralKernels, AreRightAtEverySizeAndGiveTheBitsOfExactOnes) {
  runtime::Device& device = session().device();
  const auto step_of = [](int64_t size) {
    return CapturedStep::of([size] { return GetParam().record(size); });
  };
  lowering::Compiler general(engine::backend_for(device.target()));
  const auto exact_kernels = std::make_shared<lowering::KernelCache>();
  for (const int64_t size : {37, 41, 2051}) general.compile(step_of(size).graph, {});

  for (const int64_t size : kSizes) {
    const CapturedStep step = step_of(size);
    const auto results = step.run(device, general, {});
    EXPECT_TRUE(step.agrees_with_interpreter(results)) << size;
    lowering::Compiler exact(engine::backend_for(device.target()), nullptr, exact_kernels);
    EXPECT_EQ(results, step.run(device, exact, {})) << size;
    const auto kernels = general.compile(step.graph, {}).kernels();
    EXPECT_TRUE(size == 1 || std::ranges::any_of(kernels, &proto::Executable::Kernel::general))
        << size;
  }
}

INSTANTIATE_TEST_SUITE_P(, GeneralKernels, testing::ValuesIn(kCases),
                         [](const auto& info) { return info.param.name; });

TEST(SizeHistory, OpensOnlyWhatHasVaried) {
  using lowering::kArgument;
  using lowering::Pattern;
  lowering::SizeHistory history;
  const auto meet = [&](const Pattern& exact) {
    const Pattern pattern = history.pattern_for({}, exact);
    history.add({}, pattern);
    return pattern;
  };
  EXPECT_EQ(meet({20, 768, 4}), (Pattern{20, 768, 4}));
  EXPECT_EQ(meet({31, 768, 4}), (Pattern{kArgument, 768, 4}));
  EXPECT_EQ(meet({57, 768, 4}), (Pattern{kArgument, 768, 4}));
  EXPECT_EQ(meet({20, 768, 4}), (Pattern{20, 768, 4}));
  EXPECT_EQ(meet({58, 768, 3}), (Pattern{kArgument, 768, kArgument}));
}

}  // namespace
}  // namespace tarry::test
