#include <algorithm>
#include <random>

#include "graph/rounded_call.h"
#include "tests/oracle/exact_convolution.h"
#include "tests/unit/microkernel_fixture.h"

namespace tarry::runtime::cpu {
namespace {

using graph::Call;
using graph::Layout;

constexpr std::array kFloats = {kFloat32, kBFloat16, kFloat16, kFloat64};
/// The next float32 is 2 greater.
constexpr double kLarge = 1 << 24;

Call matmul(Dtype dtype, const Layout& lhs, const Layout& rhs) {
  Dims sizes = lhs.sizes;
  sizes.back() = rhs.sizes.back();
  return {.name = "matmul",
          .attributes = graph::to_named(graph::Precision::of(dtype, false)),
          .operands = {{.dtype = dtype, .layout = lhs}, {.dtype = dtype, .layout = rhs}},
          .results = {Call::Buffer::dense({.dtype = dtype, .sizes = sizes})}};
}

Call added_in_place(Call call) {
  call.results[0].dtype = graph::widened(call.results[0].dtype);
  call.results[0].is_tied = true;
  return call;
}

/// Dense, transposed, each of those with gaps, and the same matrix for the whole batch.
std::vector<Layout> layouts(int64_t count, int64_t rows, int64_t columns) {
  const Dims sizes = {count, rows, columns};
  return {Layout::dense(sizes),
          Layout::dense({count, columns, rows}).transposed(1, 2),
          {.sizes = sizes, .strides = {rows * (columns + 3), columns + 3, 1}},
          {.sizes = sizes, .strides = {(rows + 5) * columns, 1, rows + 5}},
          {.sizes = sizes, .strides = {0, columns, 1}}};
}

class Gemms : public OnEachWidth {
 protected:
  template <typename Choices>
  auto one_of(const Choices& choices) {
    return choices[random_.between(0, std::ssize(choices) - 1)];
  }

  /// With any layouts, dtype, epilogue and buffers of float32.
  Call any_call(int64_t count, int64_t rows, int64_t depth, int64_t columns) {
    const Dtype dtype = one_of(kFloats);
    Call call =
        matmul(dtype, one_of(layouts(count, rows, depth)), one_of(layouts(count, depth, columns)));
    const int64_t epilogue = random_.between(0, 5);
    if (epilogue == 0) call = added_in_place(call);
    if (epilogue == 1)
      call.operands.push_back(Call::Buffer::dense({.dtype = dtype, .sizes = columns}));
    if (epilogue == 2) call.results[0].dtype = graph::widened(dtype);
    if (epilogue == 3 && graph::is_half(dtype)) graph::widen_result(call);
    if (epilogue == 4) call.results[0].layout.strides = {columns, count * columns, 1};
    if (graph::is_half(dtype) && random_.between(0, 2) == 0)
      graph::widen_operand(call, random_.between(0, 1));
    return call;
  }

  /// On small whole numbers, whose sums are exact in any order. One that is to be rounded as it is
  /// read is a little off.
  void expect_exact(const Call& call) {
    const Call seen = graph::as_computed(call);
    std::vector<Array> arrays(call.operands.begin(), call.operands.end());
    arrays.emplace_back(call.results[0]);
    std::vector<std::vector<double>> given;
    for (size_t i = 0; i < arrays.size(); ++i) {
      const bool is_rounded = i < 2 && seen.operands[i].dtype != call.operands[i].dtype;
      given.push_back(arrays[i]
                          .fill([&] {
                            return static_cast<double>(random_.between(-5, 6)) *
                                   (is_rounded ? 1.0001 : 1);
                          })
                          .values());
      for (double& value : given.back()) value = std::round(value);
    }
    const Dims& sizes = call.results[0].layout.sizes;
    const int64_t depth = call.operands[0].layout.sizes.back();
    std::vector<double> expected(graph::numel(sizes));
    for (int64_t row = 0; row < sizes[0] * sizes[1]; ++row) {
      double* const sums = &expected[row * sizes[2]];
      for (int64_t k = 0; k < depth; ++k) {
        const double* const terms = &given[1][(row / sizes[1] * depth + k) * sizes[2]];
        const double factor = given[0][row * depth + k];
        for (int64_t j = 0; j < sizes[2]; ++j) sums[j] += factor * terms[j];
      }
    }
    for (size_t i = 0; i < expected.size(); ++i) {
      if (call.results[0].is_tied || call.operands.size() > 2)
        expected[i] += given[2][i % given[2].size()];
      expected[i] = rounded(expected[i], seen.results[0].dtype);
    }
    EXPECT_TRUE(run(call, arrays) == expected) << fmt::format(
        "{}{} with strides {} by {}{} with strides {}, to {}, as {}", call.operands[0].dtype,
        call.operands[0].layout.sizes, call.operands[0].layout.strides, call.operands[1].dtype,
        call.operands[1].layout.sizes, call.operands[1].layout.strides, call.results[0].dtype,
        seen.operands[0].dtype);
  }

  static std::vector<double> run_on_constants(const Call& call, double lhs, double result) {
    const std::array arrays = {Array(call.operands[0]).fill([&] { return lhs; }),
                               Array(call.operands[1]).fill([] { return 1; }),
                               Array(call.results[0]).fill([&] { return result; })};
    return run(call, arrays);
  }

  oracle::RandomConvolutions random_;
};

TEST_P(Gemms, AreExactWithAnySmallShape) {
  const auto size = [&] { return random_.between(1, one_of(std::array{2, 9, 35, 140})); };
  for (int64_t i = 0; i < oracle::RandomConvolutions::count(500); ++i) {
    const std::array sizes = {random_.between(1, 3), size(), size(), size()};
    expect_exact(any_call(sizes[0], sizes[1], sizes[2], sizes[3]));
  }
}

TEST_P(Gemms, AreExactOverSeveralBlocksPiecesAndParts) {
  for (const Dims& size :
       {Dims{13, 9001, 17}, Dims{3, 700, 400}, Dims{8, 512, 576}, Dims{1, 700, 432},
        Dims{2, 40, 7000}, Dims{7000, 40, 2}, Dims{2300, 18, 64}, Dims{20, 130, 1100},
        Dims{122, 2500, 64}, Dims{40, 1100, 528}, Dims{64, 8, 9008}}) {
    for (int64_t i = 0; i < oracle::RandomConvolutions::count(8); ++i)
      expect_exact(any_call(1, size[0], size[1], size[2]));
  }
  for (int64_t i = 0; i < oracle::RandomConvolutions::count(2); ++i)
    expect_exact(any_call(1, 262, 1030, 256));
}

TEST_P(Gemms, AreExactWhereTheTilesFinishTheirOwnSums) {
  // In one chain, in several, and over several blocks. Each has a low strip, and on each width one
  // has a narrow panel.
  for (const Dims& size : {Dims{3001, 24, 208}, Dims{3001, 24, 200}, Dims{3001, 24, 204},
                           Dims{1601, 290, 80}, Dims{301, 1100, 240}}) {
    for (int64_t i = 0; i < oracle::RandomConvolutions::count(8); ++i)
      expect_exact(any_call(size[1] < 100 ? 2 : 1, size[0], size[1], size[2]));
  }
}

TEST_P(Gemms, GiveTheSameBitsOnAnyNumberOfThreads) {
  std::mt19937 random(1);
  for (const Dims& size : {Dims{300, 1100, 300}, Dims{40, 5000, 40}, Dims{4, 3000, 900}}) {
    for (int i = 0; i < 4; ++i) {
      Call call = any_call(1, size[0], size[1], size[2]);
      call.results[0].is_tied = false;
      std::vector<Array> arrays(call.operands.begin(), call.operands.end());
      for (Array& array : arrays)
        array.fill([&] { return static_cast<double>(random() % 1001) / 500 - 1; });
      arrays.emplace_back(call.results[0]);
      EXPECT_TRUE(run(call, arrays, 1) == run(call, arrays, kThreads));
    }
  }
}

TEST_P(Gemms, LoseNoMoreThanOneShortChainOfTermsToALargeOne) {
  constexpr int64_t kDepth = 2101;
  constexpr double kChain = 256;
  const Call call = matmul(kFloat32, Layout::dense({96, kDepth}), Layout::dense({kDepth, 96}));
  int64_t position = 0;
  const std::array arrays = {
      Array(call.operands[0]).fill([&] { return position++ % kDepth == 0 ? kLarge : 1; }),
      Array(call.operands[1]).fill([] { return 1; }), Array(call.results[0])};
  EXPECT_GE(std::ranges::min(run(call, arrays)), kLarge + kDepth - kChain);
}

TEST_P(Gemms, FinishAProductBeforeItJoinsATotal) {
  for (const auto& [rows, columns] : {std::pair{40, 64}, {3, 70}, {1, 300}, {300, 1}}) {
    for (const int64_t depth : {8, 128, 129, 257, 513, 4096}) {
      for (const Dtype dtype : {kFloat32, kBFloat16}) {
        const Call call = added_in_place(
            matmul(dtype, one_of(layouts(1, rows, depth)), one_of(layouts(1, depth, columns))));
        // Any part of 1.8 would be lost.
        EXPECT_EQ(std::ranges::count(
                      run_on_constants(call, 1.8 / static_cast<double>(depth), kLarge), kLarge + 2),
                  rows * columns)
            << rows << " by " << depth << " by " << columns;
      }
    }
  }
}

TEST_P(Gemms, NeedAWorkspaceThatDoesNotGrowWithTheirSize) {
  constexpr int64_t kSide = 1 << 15;
  for (const Layout& operand : layouts(1, kSide, kSide)) {
    for (const Dtype dtype : kFloats)
      EXPECT_LE(prepare(added_in_place(matmul(dtype, operand, operand)), 1)->workspace_bytes(),
                3 << 20);
  }
}

INSTANTIATE_TEST_SUITE_P(, Gemms, kEveryWidth, testing::PrintToStringParamName());

}  // namespace
}  // namespace tarry::runtime::cpu
