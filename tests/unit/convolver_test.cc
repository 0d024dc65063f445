#include <algorithm>
#include <cmath>
#include <limits>
#include <random>
#include <vector>

#include <gtest/gtest.h>
#include <sys/mman.h>

#include "runtime/cpu/convolution/direct_convolver.h"
#include "runtime/cpu/convolution/library_convolver.h"
#include "runtime/cpu/convolution/winograd_convolver.h"
#include "runtime/cpu/gemm/tiled_gemm.h"
#include "runtime/cpu/stealing_pool.h"
#include "tests/oracle/exact_convolution.h"

namespace tarry::runtime::cpu {
namespace {

using graph::Convolution;
using oracle::by_definition;
using oracle::convolution_of;
using oracle::kConvolutionParts;
using oracle::RandomConvolutions;
using oracle::WindowAxis;
using Operands = oracle::ConvolutionOperands;

constexpr int kThreads = 3;
constexpr int64_t kMaxTerms = 200'000;
constexpr float kInfinity = std::numeric_limits<float>::infinity();

std::unique_ptr<Convolver> make_library_convolver(int threads, const Convolution& form) {
  return std::make_unique<LibraryConvolver>(threads, form);
}

/// Its result and workspace start as NaNs, and each has one more after it.
std::vector<double> run(const Convolver& plan, const Convolution& form, const Operands& operands) {
  static StealingPool pool(kThreads);
  std::vector<float> result(operands[form.computed].size() + 1, NAN);
  std::vector<float> workspace(plan.workspace_bytes() / sizeof(float) + 1, NAN);
  plan.run(operands[form.operands()[0]].data(), operands[form.operands()[1]].data(), result.data(),
           reinterpret_cast<std::byte*>(workspace.data()), pool);
  EXPECT_TRUE(std::isnan(result.back()) && std::isnan(workspace.back()));
  return {result.begin(), result.end() - 1};
}

class AnyConvolver : public testing::Test {
 protected:
  void expect_exact(const auto& make, Convolution form, const Operands& operands,
                    int threads = kThreads) {
    const auto same = [](double a, double b) {
      return static_cast<float>(a) == static_cast<float>(b) || (std::isnan(a) && std::isnan(b));
    };
    for (const auto part : kConvolutionParts) {
      form.computed = part;
      EXPECT_TRUE(std::ranges::equal(run(*make(threads, form), form, operands),
                                     by_definition(form, operands), same))
          << oracle::describe(form);
    }
  }
  void expect_exact(const auto& make, const Convolution& form) {
    expect_exact(make, form, random_.operands(form));
  }

  /// One element of each part is an infinity or a NaN.
  Operands non_finite_operands(const Convolution& form) {
    constexpr std::array kValues = {kInfinity, -kInfinity, NAN};
    Operands operands = random_.operands(form);
    for (std::vector<float>& part : operands)
      part[random_.between(0, std::ssize(part) - 1)] = kValues[random_.between(0, 2)];
    return operands;
  }

  RandomConvolutions random_;
};

using Library = AnyConvolver;

TEST_F(Library, IsExactWithAnyShape) {
  for (int64_t i = 0; i < RandomConvolutions::count(900); ++i) {
    const Convolution form = random_.form(1 + i % 3, kMaxTerms);
    // oneDNN's threads spin at their barriers, which is slow where they outnumber the cores.
    expect_exact(make_library_convolver, form, random_.operands(form), i % 50 == 0 ? kThreads : 1);
  }
}

TEST_F(Library, IsExactWhereItsOwnPaddingIsWrongWithAvx512) {
  const WindowAxis side{.image = 6, .taps = 3, .padding = 1};
  for (const int64_t frames : {5, 6, 7}) {
    const WindowAxis time{.image = frames, .taps = 7, .stride = 2, .padding = 3};
    for (const int64_t channels : {3, 16})
      expect_exact(make_library_convolver, convolution_of(2, 1, channels, 16, {time, side, side}));
  }
  const WindowAxis tall{.image = 10, .taps = 19, .padding = 9};
  expect_exact(make_library_convolver,
               convolution_of(2, 1, 1, 2, {tall, {.image = 6, .stride = 2}}));
  const WindowAxis wide{.image = 68, .taps = 8, .stride = 2, .padding = 19, .dilation = 4};
  expect_exact(make_library_convolver, convolution_of(2, 1, 16, 16, {wide}));
}

TEST_F(Library, MakesNoNanOfPadding) {
  for (int64_t i = 0; i < RandomConvolutions::count(150); ++i) {
    const Convolution form = random_.form(1 + i % 3, kMaxTerms);
    expect_exact(make_library_convolver, form, non_finite_operands(form), 1);
  }
}

class Convolvers : public AnyConvolver {
 protected:
  void SetUp() override {
    if (!TiledGemm::is_supported()) GTEST_SKIP() << "this processor has no AVX2";
  }

  Convolution form_for_winograd() {
    std::vector<WindowAxis> axes(2);
    for (WindowAxis& axis : axes)
      axis = {.image = random_.between(3, 23), .taps = 3, .padding = random_.between(0, 4)};
    return convolution_of(random_.between(1, 3), random_.between(1, 2), random_.between(1, 19),
                          random_.between(1, 19), axes);
  }
};

TEST_F(Convolvers, DirectIsExactWithAnyWindowStridePaddingAndDilation) {
  for (int64_t i = 0; i < RandomConvolutions::count(400); ++i)
    expect_exact(make_direct_convolver, random_.form(1 + i % 2, kMaxTerms));
}

TEST_F(Convolvers, WinogradIsExactWithAnySizeAndPadding) {
  for (int64_t i = 0; i < RandomConvolutions::count(100); ++i)
    expect_exact(make_winograd_convolver, form_for_winograd());
}

TEST_F(Convolvers, GiveTheInfinitiesAndNansOfTheDefinition) {
  for (int64_t i = 0; i < RandomConvolutions::count(50); ++i) {
    const Convolution any = random_.form(1 + i % 2, kMaxTerms);
    expect_exact(make_direct_convolver, any, non_finite_operands(any));
    const Convolution square = form_for_winograd();
    expect_exact(make_winograd_convolver, square, non_finite_operands(square));
  }
}

TEST_F(Convolvers, WinogradDoesNotOverflowWhereTheDefinitionDoesNot) {
  const WindowAxis axis{.image = 10, .taps = 3};
  const Convolution form = convolution_of(1, 1, 1, 1, {axis, axis});
  Operands operands = random_.operands(form);
  // The sum of two of these is infinite.
  std::ranges::fill(operands[Convolution::kImage], 0x1p127F);
  std::ranges::fill(operands[Convolution::kWeight], 0x1p-10F);
  std::ranges::fill(operands[Convolution::kOutput], 0x1p-10F);
  expect_exact(make_winograd_convolver, form, operands);
}

TEST_F(Convolvers, AreExactOverSeveralBandsAndBatches) {
  const WindowAxis down{.image = 61, .taps = 3, .padding = 1};
  WindowAxis across{.image = 45, .taps = 3, .padding = 1};
  for (auto* make : {make_direct_convolver, make_winograd_convolver}) {
    const Convolution form = convolution_of(3, 1, 17, 18, {down, across});
    ASSERT_GT(ConvolutionShape(form).patches_of_image().bands(), 1);
    expect_exact(*make, form);
  }
  across.stride = 2;
  expect_exact(
      make_direct_convolver,
      convolution_of(1, 1, 24, 17, {{.image = 131, .taps = 5, .stride = 2, .padding = 2}, across}));
}

TEST_F(Convolvers, ReachTheEndOfARowOfMoreThan2To31Elements) {
  constexpr int64_t kFar = INT32_MAX;
  constexpr int64_t kPlaces = 32;
  for (const int64_t stride : {1, 2, 3}) {
    const int64_t length = kFar + kPlaces * stride;
    const Convolution form = convolution_of(
        1, 1, 1, 1, {{.image = length, .taps = 2, .stride = stride, .dilation = kFar}});
    // Only the pages that are touched take memory.
    void* const pages = mmap(nullptr, length * sizeof(float), PROT_READ | PROT_WRITE,
                             MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (pages == MAP_FAILED) GTEST_SKIP() << "the system does not overcommit memory";
    auto* const image = static_cast<float*>(pages);
    for (int64_t place = 0; place < kPlaces; ++place) {
      image[place * stride] = 1;
      image[kFar + place * stride] = 2;
    }
    const std::array weight = {1.0F, 10.0F};
    const auto plan = make_direct_convolver(1, form);
    std::vector<std::byte> workspace(plan->workspace_bytes());
    std::vector<float> output(kPlaces);
    StealingPool pool(1);
    plan->run(image, weight.data(), output.data(), workspace.data(), pool);
    EXPECT_EQ(output, std::vector<float>(kPlaces, 21)) << "with a stride of " << stride;
    munmap(pages, length * sizeof(float));
  }
}

TEST_F(Convolvers, WinogradIsAsCloseToFloat64AsTheLibrary) {
  std::mt19937_64 random(1);
  const WindowAxis axis{.image = 20, .taps = 3, .padding = 1};
  for (const int64_t width : {16, 64}) {
    Convolution form = convolution_of(2, 1, width, width, {axis, axis});
    Operands operands = random_.operands(form);
    for (std::vector<float>& part : operands)
      std::ranges::generate(part, [&] { return std::normal_distribution<float>()(random); });
    for (const auto part : kConvolutionParts) {
      form.computed = part;
      const std::vector<double> exact = by_definition(form, operands);
      const auto error = [&](const Convolver& plan) {
        double sum = 0;
        for (size_t i = 0; const double value : run(plan, form, operands))
          sum += std::pow(value - exact[i++], 2);
        return std::sqrt(sum);
      };
      const double ratio =
          error(*make_winograd_convolver(1, form)) / error(LibraryConvolver(1, form));
      EXPECT_LT(ratio, 1.5) << Convolution::kPartNames[part] << " of " << width << " channels";
    }
  }
}

}  // namespace
}  // namespace tarry::runtime::cpu
