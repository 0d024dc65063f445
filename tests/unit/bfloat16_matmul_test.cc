// oneDNN imitates the bfloat16 instructions on any processor with AVX-512, so the thunk is run
// there too, though the compiler would not choose it.

#include <vector>

#include <gtest/gtest.h>

#include "runtime/cpu/cpu_device.h"
#include "runtime/cpu/openmp_pool.h"
#include "runtime/cpu/thunk.h"

namespace tarry::runtime::cpu {
namespace {

using graph::Call;
using graph::Layout;

constexpr int kThreads = 2;

Call matmul(const Layout& lhs, const Layout& rhs, Dtype result) {
  Dims sizes = lhs.sizes;
  sizes.back() = rhs.sizes.back();
  return {.name = "matmul",
          .operands = {{.dtype = kBFloat16, .layout = lhs}, {.dtype = kBFloat16, .layout = rhs}},
          .results = {Call::Buffer::dense({.dtype = result, .sizes = sizes})}};
}

/// Small whole numbers, whose sums are exact in float32 in any order.
struct Array {
  explicit Array(const Call::Buffer& buffer)
      : dtype(graph::info(buffer.dtype)), layout(buffer.layout) {
    bytes.resize(layout.span().end * dtype.bytes);
    for (int64_t i = 0; i < layout.span().end; ++i)
      dtype.store(&bytes[i * dtype.bytes],
                  std::bit_cast<graph::Word>(static_cast<double>(i * 7 % 23 - 8)));
  }

  Array(const Call::Buffer& buffer, double value) : Array(buffer) {
    for (size_t at = 0; at < bytes.size(); at += dtype.bytes)
      dtype.store(&bytes[at], std::bit_cast<graph::Word>(value));
  }

  /// In row-major order.
  std::vector<double> values() const {
    std::vector<double> all;
    graph::for_each_position(layout, [&](int64_t position) {
      all.push_back(std::bit_cast<double>(dtype.load(&bytes[position * dtype.bytes])));
    });
    return all;
  }

  graph::DtypeInfo dtype;
  Layout layout;
  std::vector<std::byte> bytes;
};

void run(const Call& call, std::vector<Array>& arrays) {
  const auto thunk = ThunkCache<Thunk, ThunkContext>(thunk_table(), {.features = "+avx512bf16"},
                                                     {.threads = kThreads})
                         .prepare(call);
  std::vector<std::byte*> addresses;
  addresses.reserve(arrays.size());
  for (Array& array : arrays) addresses.push_back(array.bytes.data());
  struct alignas(64) CacheLine {
    std::array<std::byte, 64> bytes;
  };
  std::vector<CacheLine> workspace(thunk->workspace_bytes() / sizeof(CacheLine) + 1);
  OpenMpPool pool(kThreads);
  thunk->run(addresses, workspace.front().bytes.data(), pool);
}

void expect_exact(const Call& call) {
  std::vector<Array> arrays(call.operands.begin(), call.operands.end());
  arrays.emplace_back(call.results[0]);
  const std::vector<double> lhs = arrays[0].values();
  const std::vector<double> rhs = arrays[1].values();
  const std::vector<double> third = arrays[2].values();
  const Dims& sizes = call.operands[0].layout.sizes;
  const int64_t rows = sizes[sizes.size() - 2];
  const int64_t depth = sizes.back();
  const int64_t columns = call.results[0].layout.sizes.back();
  std::vector<double> expected = arrays.back().values();
  for (int64_t i = 0; i < std::ssize(expected); ++i) {
    double sum = call.results[0].is_tied    ? expected[i]
                 : call.operands.size() > 2 ? third[i % columns]
                                            : 0;
    for (int64_t k = 0, row = i / columns; k < depth; ++k)
      sum += lhs[row * depth + k] * rhs[(row / rows * depth + k) * columns + i % columns];
    expected[i] = std::bit_cast<double>(
        graph::rounded(std::bit_cast<graph::Word>(sum), call.results[0].dtype));
  }

  run(call, arrays);
  EXPECT_TRUE(arrays.back().values() == expected) << fmt::format(
      "{} with strides {} by {} with strides {}, to {}", sizes, call.operands[0].layout.strides,
      call.operands[1].layout.sizes, call.operands[1].layout.strides, call.results[0].dtype);
}

TEST(BFloat16Matmul, IsChosenOnlyWhereTheProcessorHasInstructionsForIt) {
  const Call call = matmul(Layout::dense({32, 32}), Layout::dense({32, 32}), kBFloat16);
  EXPECT_TRUE(has_thunk({.features = "+avx2,+avx512bf16,+avx512f"}, call));
  EXPECT_FALSE(has_thunk({.features = "+avx2,-avx512bf16,+avx512f"}, call));
  EXPECT_TRUE(has_thunk({.features = "+avx2"}, call.widened()));
}

TEST(BFloat16Matmul, IsExactOnEachLayoutWithEachEpilogue) {
  if (!host_target().has_feature("avx512bw")) GTEST_SKIP() << "this processor has no AVX-512";
  // Dense, transposed, with padded rows, and the same matrix for the whole batch.
  const auto layouts = [](int64_t count, int64_t rows, int64_t columns) {
    const Dims sizes = {count, rows, columns};
    return std::vector{Layout::dense(sizes), Layout::dense({count, columns, rows}).transposed(1, 2),
                       Layout{.sizes = sizes, .strides = {rows * (columns + 3), columns + 3, 1}},
                       Layout{.sizes = sizes, .strides = {0, columns, 1}}};
  };
  for (const Dims& size : {Dims{1, 33, 301, 17}, Dims{3, 70, 105, 98}, Dims{1, 128, 130, 128},
                           Dims{1, 1, 129, 67}, Dims{1, 67, 129, 1}, Dims{2, 70, 1, 67}}) {
    for (const Layout& lhs : layouts(size[0], size[1], size[2])) {
      for (const Layout& rhs : layouts(size[0], size[2], size[3])) {
        Call rounded = matmul(lhs, rhs, kBFloat16);
        expect_exact(rounded);
        rounded.operands.push_back(Call::Buffer::dense({.dtype = kBFloat16, .sizes = size[3]}));
        expect_exact(rounded);
        Call wide = matmul(lhs, rhs, kFloat32);
        expect_exact(wide);
        wide.results[0].is_tied = true;
        expect_exact(wide);
      }
    }
  }
}

TEST(BFloat16Matmul, FinishesAProductBeforeItJoinsATotal) {
  if (!host_target().has_feature("avx512bw")) GTEST_SKIP() << "this processor has no AVX-512";
  // The next float is 2 greater, so parts of 1.8 would be lost.
  constexpr double kLarge = 1 << 24;
  for (const int64_t rows : {1, 40}) {
    for (const int64_t depth : {128, 256, 512, 4096}) {
      Call call = matmul(Layout::dense({rows, depth}), Layout::dense({depth, 50}), kFloat32);
      call.results[0].is_tied = true;
      std::vector arrays = {Array(call.operands[0], 1.8 / static_cast<double>(depth)),
                            Array(call.operands[1], 1), Array(call.results[0], kLarge)};
      run(call, arrays);
      EXPECT_EQ(std::ranges::count(arrays.back().values(), kLarge + 2), rows * 50) << depth;
    }
  }
}

}  // namespace
}  // namespace tarry::runtime::cpu
