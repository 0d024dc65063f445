#include "runtime/cpu/gemm/tiled_gemm.h"

#include <cmath>
#include <vector>

#include <gtest/gtest.h>

namespace tarry::runtime::cpu {
namespace {

/// Small whole numbers, whose sums are exact in any order.
std::vector<float> numbers(int64_t count, int64_t step) {
  std::vector<float> values(count);
  for (int64_t i = 0; i < count; ++i) values[i] = static_cast<float>(i * step % 11 - 5);
  return values;
}

void expect_exact(int64_t rows, int64_t columns, int64_t depth, int form) {
  const bool lhs_transposed = (form & 1) != 0;
  const bool rhs_transposed = (form & 2) != 0;
  const bool accumulate = (form & 4) != 0;
  const std::vector<float> lhs = numbers((rows + 1) * (depth + 1), 3);
  const std::vector<float> rhs = numbers((depth + 1) * (columns + 1), 7);
  std::vector<float> result = numbers(rows * (columns + 2), 5);
  std::vector<float> expected = result;
  const TiledGemm matmul{
      .lhs = {lhs.data(),
              {.transposed = lhs_transposed, .leading = 1 + (lhs_transposed ? rows : depth)}},
      .rhs = {rhs.data(),
              {.transposed = rhs_transposed, .leading = 1 + (rhs_transposed ? depth : columns)}},
      .result = result.data(),
      .result_stride = columns + 2,
      .rows = rows,
      .columns = columns,
      .depth = depth,
      .accumulate = accumulate};
  for (int64_t i = 0; i < rows * columns; ++i) {
    float& sum = expected[i / columns * (columns + 2) + i % columns];
    if (!accumulate) sum = 0;
    for (int64_t k = 0; k < depth; ++k)
      sum += *matmul.lhs.from(i / columns, k).first * *matmul.rhs.from(k, i % columns).first;
  }
  std::vector<float> scratch(matmul.scratch_bytes() / sizeof(float) + 1, NAN);
  matmul.run(reinterpret_cast<std::byte*>(scratch.data()));
  EXPECT_EQ(result, expected) << rows << " by " << columns << " by " << depth << ", form " << form;
  EXPECT_TRUE(std::isnan(scratch.back()));
}

TEST(TiledGemm, FinishesAProductBeforeItJoinsATotal) {
  if (!TiledGemm::is_supported()) GTEST_SKIP() << "this processor has no AVX2";
  // The next float is 2 greater, so parts of 1.8 would be lost.
  constexpr float kLarge = 1 << 24;
  constexpr int64_t kSide = 40;
  constexpr int64_t kDepth = 600;
  const std::vector<float> parts(kSide * kDepth, 1.8F / kDepth);
  const std::vector<float> ones(kSide * kDepth, 1);
  std::vector<float> total(kSide * kSide, kLarge);
  const TiledGemm matmul{.lhs = {parts.data(), {.leading = kDepth}},
                         .rhs = {ones.data(), {.leading = kSide}},
                         .result = total.data(),
                         .result_stride = kSide,
                         .rows = kSide,
                         .columns = kSide,
                         .depth = kDepth,
                         .accumulate = true};
  std::vector<float> scratch(matmul.scratch_bytes() / sizeof(float));
  matmul.run(reinterpret_cast<std::byte*>(scratch.data()));
  EXPECT_EQ(total, std::vector(total.size(), kLarge + 2));
}

TEST(TiledGemm, IsExactOnEachSideOfATileAndOfABlock) {
  if (!TiledGemm::is_supported()) GTEST_SKIP() << "this processor has no AVX2";
  for (int form = 0; form < 8; ++form) {
    for (const int64_t rows : {1, 5, 6, 9, 49}) expect_exact(rows, 17, 9, form);
    for (const int64_t columns : {1, 15, 16, 40, 257, 530}) expect_exact(8, columns, 8, form);
    for (const int64_t depth : {1, 7, 256, 257, 600}) expect_exact(11, 33, depth, form);
    for (const int64_t rows : {1, 8, 16, 17, 32, 33}) expect_exact(rows, 531, 261, form);
    for (const int64_t columns : {3, 8, 9}) expect_exact(53, columns, 129, form);
    expect_exact(30, 50, 2100, form);
    expect_exact(400, 270, 130, form);
    expect_exact(2, 8300, 17, form);
  }
}

}  // namespace
}  // namespace tarry::runtime::cpu
