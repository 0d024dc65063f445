#include <algorithm>
#include <cmath>
#include <limits>
#include <random>

#include "runtime/cpu/convolution/plans.h"
#include "tests/oracle/exact_convolution.h"
#include "tests/unit/microkernel_fixture.h"

namespace tarry::runtime::cpu {
namespace {

using graph::Call;
using graph::Convolution;
using oracle::by_definition;
using oracle::convolution_of;
using oracle::kConvolutionParts;
using oracle::RandomConvolutions;
using oracle::WindowAxis;
using Operands = oracle::ConvolutionOperands;

constexpr int64_t kMaxTerms = 30'000;
constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr std::array kFloats = {kFloat32, kBFloat16, kFloat16, kFloat64};

struct How {
  Dtype dtype = kFloat32;
  bool is_channels_last = true;
  /// Also at sizes where it would not be chosen.
  bool by_winograd = false;
};

Call call_of(Convolution form, How how) {
  form.precision = graph::Precision::of(how.dtype, false);
  const auto buffer = [&](Convolution::Part part) {
    const auto layout =
        how.is_channels_last ? ConvolutionShape::channels_last : graph::Layout::dense;
    return Call::Buffer{.dtype = how.dtype, .layout = layout(form.sizes[part])};
  };
  return {.name = "convolution",
          .attributes = graph::to_named(form),
          .operands = {buffer(form.operands()[0]), buffer(form.operands()[1])},
          .results = {buffer(form.computed)}};
}

class Convolvers : public OnEachWidth {
 protected:
  static std::vector<double> convolve(const Convolution& form, const Operands& operands, How how,
                                      int threads = kThreads) {
    const Call call = call_of(form, how);
    std::array arrays = {Array(call.operands[0]), Array(call.operands[1]), Array(call.results[0])};
    for (const size_t i : {0, 1})
      arrays[i].fill([next = operands[form.operands()[i]].begin()]() mutable { return *next++; });
    if (!how.by_winograd) return run(call, arrays, threads);
    const std::unique_ptr<Plan> plan = plan_winograd(library(), ConvolutionShape(call), threads);
    library().link_wanted();
    if (form.computed == Convolution::kImage) std::swap(arrays[0], arrays[1]);
    plan->run({arrays[0].memory.data(), arrays[1].memory.data(), nullptr, arrays[2].memory.data()},
              Guarded(plan->workspace_bytes()).data(), pool());
    return arrays[2].values();
  }

  static void expect_exact(Convolution form, const Operands& operands, How how) {
    const auto same = [&](double a, double b) {
      return a == rounded(b, how.dtype) || (std::isnan(a) && std::isnan(b));
    };
    for (const auto part : kConvolutionParts) {
      form.computed = part;
      EXPECT_TRUE(
          std::ranges::equal(convolve(form, operands, how), by_definition(form, operands), same))
          << oracle::describe(form) << " in " << graph::info(how.dtype).name;
    }
  }
  void expect_exact(const Convolution& form, How how) {
    expect_exact(form, random_.operands(form), how);
  }

  /// Of one sample. Each filter's bias is its number.
  void expect_exact_with_bias(const Convolution& form, Dtype dtype) {
    const Operands operands = random_.operands(form);
    const int64_t filters = form.sizes[Convolution::kWeight][0];
    Call call = call_of(form, {.dtype = dtype});
    call.operands.push_back(Call::Buffer::dense({.dtype = dtype, .sizes = filters}));
    std::vector<Array> arrays(call.operands.begin(), call.operands.end());
    for (const size_t i : {0, 1})
      arrays[i].fill([next = operands[form.operands()[i]].begin()]() mutable { return *next++; });
    arrays[2].fill([filter = 0]() mutable { return filter++; });
    arrays.emplace_back(call.results[0]);

    auto expected = by_definition(form, operands);
    for (size_t i = 0; i < expected.size(); ++i) {
      const size_t filter = i * filters / expected.size();
      expected[i] = rounded(expected[i] + static_cast<double>(filter), dtype);
    }
    EXPECT_TRUE(std::ranges::equal(run(call, arrays), expected))
        << oracle::describe(form) << " in " << graph::info(dtype).name;
  }

  /// One element of each part is an infinity or a NaN.
  Operands non_finite_operands(const Convolution& form) {
    constexpr std::array kValues = {kInfinity, -kInfinity, NAN};
    Operands operands = random_.operands(form);
    for (std::vector<float>& part : operands)
      part[random_.between(0, std::ssize(part) - 1)] = kValues[random_.between(0, 2)];
    return operands;
  }

  Convolution form_for_winograd() {
    std::vector<WindowAxis> axes(2);
    for (WindowAxis& axis : axes)
      axis = {.image = random_.between(3, 13), .taps = 3, .padding = random_.between(0, 4)};
    return convolution_of(random_.between(1, 3), 1, random_.between(1, 19), random_.between(1, 19),
                          axes);
  }

  /// Each group has `width` channels and as many filters.
  Convolution depthwise_form(int64_t rank, int64_t width = 1) {
    std::vector<WindowAxis> axes(rank);
    for (WindowAxis& axis : axes) {
      axis = {.taps = random_.between(1, rank == 2 && width > 2 ? 4 : 9),
              .stride = random_.between(1, 3),
              .padding = random_.between(0, 4),
              .dilation = random_.between(1, 2)};
      axis.image = (axis.taps - 1) * axis.dilation + random_.between(1, rank == 1 ? 200 : 20);
    }
    const int64_t groups = random_.between(2, 1 + (rank == 1 ? 299 : 35) / width);
    return convolution_of(random_.between(1, 2), groups, width, width, axes);
  }

  RandomConvolutions random_;
};

TEST_P(Convolvers, AreExactWithAnyShapeDtypeAndLayout) {
  for (int64_t i = 0; i < RandomConvolutions::count(300); ++i)
    expect_exact(random_.form(1 + i % 3, kMaxTerms),
                 {.dtype = kFloats[i % 4], .is_channels_last = i % 5 != 0});
}

TEST_P(Convolvers, AreExactWhereThePaddingReachesPastAShortAxis) {
  const WindowAxis side{.image = 6, .taps = 3, .padding = 1};
  for (const int64_t frames : {5, 6, 7})
    expect_exact(
        convolution_of(2, 1, 3, 16,
                       {{.image = frames, .taps = 7, .stride = 2, .padding = 3}, side, side}),
        {});
  expect_exact(convolution_of(2, 1, 1, 2,
                              {{.image = 10, .taps = 19, .padding = 9}, {.image = 6, .stride = 2}}),
               {});
  expect_exact(
      convolution_of(2, 1, 16, 16,
                     {{.image = 68, .taps = 8, .stride = 2, .padding = 19, .dilation = 4}}),
      {});
}

TEST_P(Convolvers, AreExactWhereTheWindowsAreReadInPlace) {
  // The runs are rows of taps or single taps, and the deepest sums take several blocks.
  for (int64_t i = 0; i < RandomConvolutions::count(24); ++i) {
    const WindowAxis down{.image = 9, .taps = 2 + i % 4, .stride = 1 + i % 2, .padding = i % 3};
    const WindowAxis across{
        .image = 11, .taps = 3, .padding = i / 2 % 3, .dilation = 1 + i / 12 % 2};
    const Convolution form =
        convolution_of(2, 1 + i / 3 % 2, i % 5 == 0 ? 64 : 18, 4, {down, across});
    expect_exact(form, {.dtype = kFloats[i % 4]});
    expect_exact(form, non_finite_operands(form), {.dtype = kFloats[i / 4 % 4]});
  }
  const WindowAxis axis{.image = 5, .taps = 3, .padding = 1};
  expect_exact(convolution_of(1, 1, 16, 16, {axis, axis, axis}), {});
}

TEST_P(Convolvers, DepthwiseIsExact) {
  for (int64_t i = 0; i < RandomConvolutions::count(24); ++i)
    expect_exact(depthwise_form(1 + i % 2), {.dtype = kFloats[i / 2 % 4]});
}

TEST_P(Convolvers, GroupsThatShareAVectorAreExact) {
  for (int64_t i = 0; i < RandomConvolutions::count(24); ++i) {
    const Convolution form = depthwise_form(1 + i / 4 % 2, 2 << i % 4);
    expect_exact(form, {.dtype = kFloats[i / 8 % 3]});
    if (i % 3 == 0) expect_exact(form, non_finite_operands(form), {});
  }
  // The weight's gradient has several tiles in each part, and several blocks of channels.
  const WindowAxis axis{.image = 34, .taps = 3, .padding = 1};
  expect_exact(convolution_of(2, 18, 4, 4, {axis, axis}), {});
}

TEST_P(Convolvers, WinogradIsExactWithAnySizeAndPadding) {
  for (int64_t i = 0; i < RandomConvolutions::count(30); ++i)
    expect_exact(form_for_winograd(), {.by_winograd = true});
}

TEST_P(Convolvers, GiveTheInfinitiesAndNansOfTheDefinition) {
  for (int64_t i = 0; i < RandomConvolutions::count(60); ++i) {
    const Convolution any = i % 10 == 0 ? depthwise_form(2) : random_.form(1 + i % 3, kMaxTerms);
    expect_exact(any, non_finite_operands(any), {.dtype = kFloats[i % 4]});
    if (i % 4 != 0) continue;
    const Convolution square = form_for_winograd();
    expect_exact(square, non_finite_operands(square), {.by_winograd = true});
  }
}

TEST_P(Convolvers, MergedGroupsKeepTheirInfinitiesApart) {
  for (int64_t i = 0; i < RandomConvolutions::count(12); ++i) {
    const WindowAxis axis{.image = 7, .taps = 3, .stride = 1 + i % 2, .padding = i % 3};
    const Convolution form = convolution_of(2, 12, 1 + i % 4, 2 + i % 3, {axis, axis});
    ASSERT_GT(groups_to_merge(ConvolutionShape(call_of(form, {}))), 1);
    expect_exact(form, non_finite_operands(form), {.dtype = kFloats[i / 3 % 4]});
  }
}

TEST_P(Convolvers, WinogradSumsAWideWeightInOneChunkOrSeveral) {
  for (const int64_t rows : {8, 1030}) {
    Convolution form = convolution_of(
        1, 1, 129, 128,
        {{.image = rows, .taps = 3, .padding = 1}, {.image = 1, .taps = 3, .padding = 1}});
    form.computed = Convolution::kWeight;
    const Operands operands = random_.operands(form);
    EXPECT_TRUE(convolve(form, operands, {.by_winograd = true}) ==
                convolve(form, operands, {.dtype = kFloat64}));
  }
}

TEST_P(Convolvers, WinogradDoesNotOverflowWhereTheDefinitionDoesNot) {
  const WindowAxis axis{.image = 10, .taps = 3};
  const Convolution form = convolution_of(1, 1, 1, 1, {axis, axis});
  Operands operands = random_.operands(form);
  // The sum of two of these is infinite.
  std::ranges::fill(operands[Convolution::kImage], 0x1p127F);
  std::ranges::fill(operands[Convolution::kWeight], 0x1p-10F);
  std::ranges::fill(operands[Convolution::kOutput], 0x1p-10F);
  expect_exact(form, operands, {.by_winograd = true});
}

TEST_P(Convolvers, AreExactOverSeveralBlocksChunksAndParts) {
  const WindowAxis down{.image = 61, .taps = 3, .padding = 1};
  const Convolution form =
      convolution_of(1, 1, 17, 18, {down, {.image = 45, .taps = 3, .padding = 1}});
  ASSERT_TRUE(pays_for_winograd(ConvolutionShape(call_of(form, {}))));
  expect_exact(form, {});
  expect_exact(convolution_of(
                   1, 1, 130, 3,
                   {{.image = 47, .taps = 3, .stride = 2, .padding = 2}, {.image = 9, .taps = 3}}),
               {.dtype = kBFloat16});
}

TEST_P(Convolvers, AreExactWhereTheTilesFinishTheirOwnSums) {
  // The image's gradient is written at every other pixel, and the output's windows are read in
  // place.
  const WindowAxis axis{.image = 214, .taps = 2, .stride = 2};
  for (const Dtype dtype : {kFloat32, kBFloat16})
    expect_exact(convolution_of(2, 1, 16, 16, {axis, axis}), {.dtype = dtype});
}

TEST_P(Convolvers, TilesThatFinishAddTheBiasOfTheirOwnGroup) {
  const WindowAxis axis{.image = 75, .taps = 1};
  expect_exact_with_bias(convolution_of(1, 2, 16, 80, {axis, axis}), kFloat32);
}

TEST_P(Convolvers, DepthwiseAddsTheBiasOfEachBlockOfChannels) {
  const WindowAxis axis{.image = 9, .taps = 3, .padding = 1};
  for (const Dtype dtype : kFloats) {
    expect_exact_with_bias(convolution_of(1, 70, 1, 1, {axis, axis}), dtype);
    expect_exact_with_bias(convolution_of(1, 18, 4, 4, {axis, axis}), dtype);
  }
}

TEST_P(Convolvers, GiveTheSameBitsOnAnyNumberOfThreads) {
  std::mt19937 random(1);
  const WindowAxis axis{.image = 30, .taps = 3, .padding = 1};
  for (Convolution form :
       {convolution_of(5, 1, 16, 24, {axis, axis}), convolution_of(5, 1, 5, 24, {axis, axis}),
        convolution_of(5, 40, 1, 1, {axis, axis}), convolution_of(5, 10, 4, 4, {axis, axis})}) {
    Operands operands = random_.operands(form);
    for (std::vector<float>& part : operands)
      std::ranges::generate(part, [&] { return static_cast<float>(random() % 1001) / 500 - 1; });
    for (const auto part : kConvolutionParts) {
      form.computed = part;
      EXPECT_TRUE(convolve(form, operands, {}, 1) == convolve(form, operands, {}))
          << oracle::describe(form);
    }
  }
}

TEST_P(Convolvers, WinogradGivesTheSameBitsWhenPlannedForManyThreads) {
  std::mt19937 random(1);
  const WindowAxis axis{.image = 16, .taps = 3, .padding = 1};
  Convolution wide = convolution_of(3, 1, 528, 528, {axis, axis});
  wide.computed = Convolution::kImage;
  for (const Convolution& form : {convolution_of(1, 1, 64, 16, {axis, axis}), wide}) {
    Operands operands = random_.operands(form);
    for (std::vector<float>& part : operands)
      std::ranges::generate(part, [&] { return static_cast<float>(random() % 1001) / 500 - 1; });
    EXPECT_TRUE(convolve(form, operands, {.by_winograd = true}, 1) ==
                convolve(form, operands, {.by_winograd = true}, 64));
  }
}

TEST_P(Convolvers, ReachTheEndOfARowOfMoreThan2To31Elements) {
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
    std::array weight = {1.0F, 10.0F};
    std::vector<float> output(kPlaces);
    const std::unique_ptr<Thunk> thunk = prepare(call_of(form, {}));
    const auto bytes = [](float* floats) { return reinterpret_cast<std::byte*>(floats); };
    thunk->run(std::array{bytes(image), bytes(weight.data()), bytes(output.data())},
               Guarded(thunk->workspace_bytes()).data(), pool());
    EXPECT_EQ(output, std::vector<float>(kPlaces, 21)) << "with a stride of " << stride;
    munmap(pages, length * sizeof(float));
  }
}

TEST_P(Convolvers, WinogradIsAsCloseToFloat64AsTheDirectWay) {
  std::mt19937_64 random(1);
  const WindowAxis axis{.image = 12, .taps = 3, .padding = 1};
  for (const int64_t width : {16, 40}) {
    Convolution form = convolution_of(2, 1, width, width, {axis, axis});
    ASSERT_FALSE(pays_for_winograd(ConvolutionShape(call_of(form, {}))));
    Operands operands = random_.operands(form);
    for (std::vector<float>& part : operands)
      std::ranges::generate(part, [&] { return std::normal_distribution<float>()(random); });
    for (const auto part : kConvolutionParts) {
      form.computed = part;
      const std::vector<double> exact = by_definition(form, operands);
      const auto error = [&](How how) {
        double sum = 0;
        for (size_t i = 0; const double value : convolve(form, operands, how))
          sum += std::pow(value - exact[i++], 2);
        return std::sqrt(sum);
      };
      EXPECT_LT(error({.by_winograd = true}) / error({}), 1.5)
          << Convolution::kPartNames[part] << " of " << width << " channels";
    }
  }
}

INSTANTIATE_TEST_SUITE_P(, Convolvers, kEveryWidth, testing::PrintToStringParamName());

}  // namespace
}  // namespace tarry::runtime::cpu
