#include "runtime/cpu/gemm/gemm.h"

#include <algorithm>
#include <vector>

#include <gtest/gtest.h>

#include "runtime/cpu/openmp_pool.h"

namespace tarry::runtime::cpu {
namespace {

constexpr int kThreads = 2;
constexpr int64_t kSide = 96;
/// No whole number of slices or blocks.
constexpr int64_t kDepth = 2101;

MatrixShape dense(int64_t rows, int64_t columns) {
  return {
      .rows = rows, .columns = columns, .matrix = {.leading = columns}, .reach = rows * columns};
}

/// The matmul of two matrices whose rows and columns are `row` and `column`, over a result of
/// ones.
std::vector<float> deep_matmul(const std::vector<float>& row, const std::vector<float>& column,
                               bool accumulate) {
  std::vector<float> lhs;
  std::vector<float> rhs;
  for (int64_t i = 0; i < kSide; ++i) lhs.insert(lhs.end(), row.begin(), row.end());
  for (const float value : column) rhs.insert(rhs.end(), kSide, value);
  const Gemm gemm(
      kThreads,
      {.lhs = dense(kSide, kDepth), .rhs = dense(kDepth, kSide), .accumulate = accumulate});
  std::vector<float> result(kSide * kSide, 1);
  std::vector<std::byte> workspace(gemm.workspace_bytes());
  OpenMpPool pool(kThreads);
  gemm.run(lhs.data(), rhs.data(), result.data(), workspace.data(), pool);
  return result;
}

TEST(Gemm, AddsEachTermOfADeepMatmulOnce) {
  std::vector<float> row;
  std::vector<float> column;
  float sum = 0;
  for (int64_t k = 0; k < kDepth; ++k) {
    row.push_back(static_cast<float>(1 + k % 7));
    column.push_back(static_cast<float>(1 + k % 11));
    sum += row.back() * column.back();
  }
  EXPECT_EQ(deep_matmul(row, column, false), std::vector<float>(kSide * kSide, sum));
  EXPECT_EQ(deep_matmul(row, column, true), std::vector<float>(kSide * kSide, sum + 1));
}

TEST(Gemm, LosesNoMoreThanOneShortChainOfTermsToALargeOne) {
  // Adding one to this changes nothing.
  constexpr float kLarge = 1 << 24;
  constexpr float kChain = 256;
  const std::vector<float> ones(kDepth, 1);
  std::vector<float> row = ones;
  row.front() = kLarge;
  EXPECT_GE(std::ranges::min(deep_matmul(row, ones, false)), kLarge + kDepth - kChain);
}

TEST(Gemm, FinishesAProductBeforeItJoinsATotal) {
  // The next float is 2 greater, so parts of 1.8 would be lost.
  constexpr float kLarge = 1 << 24;
  const auto layouts = [](int64_t rows, int64_t columns) {
    std::vector<MatrixShape> all;
    for (const bool transposed : {false, true}) {
      for (const int64_t gap : {0, 5}) {
        const int64_t leading = (transposed ? rows : columns) + gap;
        all.push_back({.rows = rows,
                       .columns = columns,
                       .matrix = {.transposed = transposed, .leading = leading},
                       .reach = leading * (transposed ? columns : rows)});
      }
    }
    return all;
  };
  OpenMpPool pool(kThreads);
  for (const auto& [rows, columns] : {std::pair{100, 100}, {3, 70}, {1, 300}, {300, 1}}) {
    for (const int64_t depth : {8, 96, 128, 129, 256, 257, 400, 512, 513}) {
      for (const MatrixShape& lhs : layouts(rows, depth)) {
        for (const MatrixShape& rhs : layouts(depth, columns)) {
          const Gemm gemm(kThreads, {.lhs = lhs, .rhs = rhs, .accumulate = true});
          const std::vector<float> parts(lhs.reach, 1.8F / static_cast<float>(depth));
          const std::vector<float> ones(rhs.reach, 1);
          std::vector<float> total(int64_t{rows} * columns, kLarge);
          std::vector<std::byte> workspace(gemm.workspace_bytes());
          gemm.run(parts.data(), ones.data(), total.data(), workspace.data(), pool);
          EXPECT_EQ(std::ranges::count(total, kLarge + 2), std::ssize(total))
              << rows << " by " << depth << " by " << columns;
        }
      }
    }
  }
}

TEST(Gemm, AddsASmallBatchsGradientWithNoTemporary) {
  constexpr int64_t kWidth = 2048;
  MatrixShape slopes = dense(kWidth, 8);
  slopes.matrix = {.transposed = true, .leading = kWidth};
  const auto workspace = [&](bool accumulate) {
    return Gemm(kThreads, {.lhs = slopes, .rhs = dense(8, kWidth), .accumulate = accumulate})
        .workspace_bytes();
  };
  EXPECT_EQ(workspace(true), workspace(false));
}

}  // namespace
}  // namespace tarry::runtime::cpu
