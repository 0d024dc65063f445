#include <cmath>
#include <functional>
#include <random>
#include <vector>

#include <fmt/ranges.h>
#include <gtest/gtest.h>
#include <sys/mman.h>

#include "runtime/cpu/convolution/direct_convolver.h"
#include "runtime/cpu/convolution/library_convolver.h"
#include "runtime/cpu/convolution/winograd_convolver.h"
#include "runtime/cpu/gemm/tiled_gemm.h"
#include "runtime/cpu/stealing_pool.h"

namespace tarry::runtime::cpu {
namespace {

using graph::Convolution;
using Operands = std::array<std::vector<float>, 3>;

constexpr int kThreads = 3;
constexpr std::array kParts = {Convolution::kImage, Convolution::kWeight, Convolution::kOutput};

Convolution form_of(int64_t samples, int64_t groups, int64_t channels, int64_t filters,
                    const std::vector<ConvolutionAxis>& axes) {
  Convolution form{.sizes = {Dims{samples, groups * channels}, Dims{groups * filters, channels}},
                   .groups = groups};
  for (const ConvolutionAxis& axis : axes) {
    form.sizes[Convolution::kImage].push_back(axis.image);
    form.sizes[Convolution::kWeight].push_back(axis.taps);
    form.stride.push_back(axis.stride);
    form.padding.push_back(axis.padding);
    form.dilation.push_back(axis.dilation);
  }
  form.sizes[Convolution::kOutput] = form.output_sizes("test");
  return form;
}

Operands operands_of(const Convolution& form, const std::function<float()>& next) {
  Operands operands;
  for (const auto part : kParts)
    std::generate_n(std::back_inserter(operands[part]), graph::numel(form.sizes[part]), next);
  return operands;
}

std::vector<double> by_definition(const Convolution& form, const Operands& operands) {
  const ConvolutionShape s(form);
  const auto [first, second] = form.operands();
  std::vector<double> result(operands[form.computed].size());
  for (int64_t output = 0; output < std::ssize(operands[Convolution::kOutput]); ++output) {
    const int64_t place = output % s.places();
    const int64_t filter = output / s.places() % (s.groups * s.filters);
    const int64_t matrix = output / s.places() / s.filters;
    for (int64_t tap = 0; tap < s.taps(); ++tap) {
      const int64_t y = place / s.across.output * s.down.stride - s.down.padding +
                        tap / s.across.taps * s.down.dilation;
      const int64_t x = place % s.across.output * s.across.stride - s.across.padding +
                        tap % s.across.taps * s.across.dilation;
      if (y < 0 || y >= s.down.image || x < 0 || x >= s.across.image) continue;
      for (int64_t channel = 0; channel < s.channels; ++channel) {
        const std::array at = {
            ((matrix * s.channels + channel) * s.down.image + y) * s.across.image + x,
            (filter * s.channels + channel) * s.taps() + tap, output};
        result[at[form.computed]] +=
            double{operands[first][at[first]]} * operands[second][at[second]];
      }
    }
  }
  return result;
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

class Convolvers : public testing::Test {
 protected:
  void SetUp() override {
    if (!TiledGemm::is_supported()) GTEST_SKIP() << "this processor has no AVX2";
  }

  int64_t between(int64_t least, int64_t most) {
    return std::uniform_int_distribution(least, most)(random_);
  }

  /// On small whole numbers, whose sums are exact in any order.
  void expect_exact(decltype(make_direct_convolver)& make, Convolution form) {
    const Operands operands = operands_of(form, [&] { return static_cast<float>(between(-3, 3)); });
    for (const auto part : kParts) {
      form.computed = part;
      EXPECT_TRUE(run(*make(kThreads, ConvolutionShape(form), part), form, operands) ==
                  by_definition(form, operands))
          << fmt::format("{} of {} by {}, stride {}, padding {}, dilation {}",
                         Convolution::kPartNames[part], form.sizes[0], form.sizes[1], form.stride,
                         form.padding, form.dilation);
    }
  }

  std::mt19937_64 random_{1};  // NOLINT(bugprone-random-generator-seed)
};

TEST_F(Convolvers, DirectIsExactWithAnyWindowStridePaddingAndDilation) {
  for (int i = 0; i < 300; ++i) {
    std::vector<ConvolutionAxis> axes(between(1, 2));
    for (ConvolutionAxis& axis : axes) {
      axis = {.taps = between(1, 4), .stride = between(1, 3), .dilation = between(1, 3)};
      const int64_t reach = (axis.taps - 1) * axis.dilation + 1;
      axis.padding = between(0, reach);
      axis.image = std::max<int64_t>(reach - 2 * axis.padding, 1) + between(0, 24);
    }
    expect_exact(make_direct_convolver,
                 form_of(between(1, 3), between(1, 2), between(1, 8), between(1, 19), axes));
  }
}

TEST_F(Convolvers, WinogradIsExactWithAnySizeAndPadding) {
  for (int i = 0; i < 100; ++i) {
    std::vector<ConvolutionAxis> axes(2);
    for (ConvolutionAxis& axis : axes)
      axis = {.image = between(3, 23), .taps = 3, .padding = between(0, 2)};
    expect_exact(make_winograd_convolver,
                 form_of(between(1, 3), between(1, 2), between(1, 19), between(1, 19), axes));
  }
}

TEST_F(Convolvers, AreExactOverSeveralBandsAndBatches) {
  const ConvolutionAxis down{.image = 61, .taps = 3, .padding = 1};
  ConvolutionAxis across{.image = 45, .taps = 3, .padding = 1};
  for (auto* make : {make_direct_convolver, make_winograd_convolver}) {
    const Convolution form = form_of(3, 1, 17, 18, {down, across});
    ASSERT_GT(ConvolutionShape(form).patches_of_image().bands(), 1);
    expect_exact(*make, form);
  }
  across.stride = 2;
  expect_exact(
      make_direct_convolver,
      form_of(1, 1, 24, 17, {{.image = 131, .taps = 5, .stride = 2, .padding = 2}, across}));
}

TEST_F(Convolvers, ReachTheEndOfARowOfMoreThan2To31Elements) {
  constexpr int64_t kFar = INT32_MAX;
  constexpr int64_t kPlaces = 32;
  for (const int64_t stride : {1, 2, 3}) {
    const int64_t length = kFar + kPlaces * stride;
    const Convolution form =
        form_of(1, 1, 1, 1, {{.image = length, .taps = 2, .stride = stride, .dilation = kFar}});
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
    const auto plan = make_direct_convolver(1, ConvolutionShape(form), Convolution::kOutput);
    std::vector<std::byte> workspace(plan->workspace_bytes());
    std::vector<float> output(kPlaces);
    StealingPool pool(1);
    plan->run(image, weight.data(), output.data(), workspace.data(), pool);
    EXPECT_EQ(output, std::vector<float>(kPlaces, 21)) << "with a stride of " << stride;
    munmap(pages, length * sizeof(float));
  }
}

TEST_F(Convolvers, WinogradIsAsCloseToFloat64AsTheLibrary) {
  const ConvolutionAxis axis{.image = 20, .taps = 3, .padding = 1};
  for (const int64_t width : {16, 64}) {
    Convolution form = form_of(2, 1, width, width, {axis, axis});
    const Operands operands =
        operands_of(form, [&] { return std::normal_distribution<float>()(random_); });
    for (const auto part : kParts) {
      form.computed = part;
      const std::vector<double> exact = by_definition(form, operands);
      const auto error = [&](const Convolver& plan) {
        double sum = 0;
        for (size_t i = 0; const double value : run(plan, form, operands))
          sum += std::pow(value - exact[i++], 2);
        return std::sqrt(sum);
      };
      const double ratio = error(*make_winograd_convolver(1, ConvolutionShape(form), part)) /
                           error(LibraryConvolver(1, form));
      EXPECT_LT(ratio, 1.5) << Convolution::kPartNames[part] << " of " << width << " channels";
    }
  }
}

}  // namespace
}  // namespace tarry::runtime::cpu
