// Sorts, scans and long scatters against the reference interpreter: at sizes on both sides of each
// boundary of their kernels, and at those of real models.

#include <bit>
#include <cmath>
#include <cstdlib>
#include <numeric>
#include <random>

#include <fmt/ranges.h>
#include <gtest/gtest.h>

#include "lazy/recording/primitives.h"
#include "tarry/tarry.h"
#include "tests/kernels/captured_step.h"
#include "tests/session.h"

namespace tarry::test {
namespace {

using graph::Op;
using graph::Scan;
using Tensors = std::vector<Tensor>;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNotANumber = std::numeric_limits<double>::quiet_NaN();

/// An input, whose elements are `make` of random numbers.
Tensor drawn(const Dims& shape, Dtype dtype, const std::function<double(uint32_t)>& make) {
  std::mt19937 random(static_cast<uint32_t>(graph::numel(shape)));
  std::vector<double> values(graph::numel(shape));
  for (double& value : values) value = make(random());
  return tensor(values, shape, dtype);
}

Tensor integers(const Dims& shape, int64_t low, int64_t high, Dtype dtype = kInt64) {
  return drawn(shape, dtype, [=](uint32_t n) { return low + n % (high - low); });
}

Tensor doubles(const std::vector<double>& values) {
  return tensor(values, std::ssize(values), kFloat64);
}

/// Sixteenths in [-2, 2). Their sums are exact in any order, so a lost element cannot hide.
Tensor sixteenths(const Dims& shape, Dtype dtype = kFloat32) {
  return drawn(shape, dtype, [](uint32_t n) { return (n / 7 % 64) / 16.0 - 2; });
}

/// With many ties, and every special value.
Tensor keys(const Dims& shape, Dtype dtype = kFloat32) {
  if (!graph::is_float(dtype)) {
    const int64_t low = dtype == kBool || dtype == kUInt8 ? 0 : -128;
    return integers(shape, low, dtype == kBool ? 2 : low + 256, dtype);
  }
  return drawn(shape, dtype, [](uint32_t n) {
    constexpr std::array kSpecial = {0.0,       -0.0,       kNotANumber, -kNotANumber,
                                     kInfinity, -kInfinity, 1e-40,       -1e-7};
    return n % 512 < kSpecial.size() ? kSpecial[n % 512] : (n / 512 % 4000) / 8.0 - 250;
  });
}

Tensor order(const Tensor& x, int64_t axis, int64_t count, bool descending = false) {
  return lazy::record::sort("sort", {.axis = axis, .descending = descending}, x, count);
}

Tensor scan(Scan::Combiner combiner, const Tensor& x, int64_t axis, const Tensor& starts = {}) {
  return lazy::record::scan("scan", {.combiner = combiner, .axis = axis}, x, starts);
}

/// The primitive takes indices that are out of range.
Tensor scatter(Op op, const Tensor& base, int64_t axis, const Tensor& index, const Tensor& values) {
  return lazy::record::scatter("scatter", op, base, index.expand(values.sizes()), values, axis);
}

/// Floats may differ from the oracle's by `tolerance` of their size. All else must be equal.
void expect_right(const std::function<Tensors()>& record, double tolerance = 0) {
  static lowering::Compiler compiler(engine::backend_for(session().device().target()));
  const CapturedStep step = CapturedStep::of(record);
  const auto actual = step.run(session().device(), compiler, {});
  const auto expected = oracle::interpret(step.graph, step.inputs, step.scalars);
  ASSERT_FALSE(expected.empty());
  for (size_t output = 0; output < expected.size(); ++output) {
    const graph::Type type = step.graph.type(step.graph.outputs()[output].node);
    const auto agree = [&](graph::Word a, graph::Word b) {
      if (!graph::is_float(type.dtype)) return a == b;
      const auto x = std::bit_cast<double>(a);
      const auto y = std::bit_cast<double>(b);
      return x == y || (std::isnan(x) && std::isnan(y)) ||
             (std::isfinite(y) && std::abs(x - y) <= tolerance * std::abs(y));
    };
    const auto [got, wanted] = std::ranges::mismatch(actual[output], expected[output], agree);
    if (got == actual[output].end()) continue;
    const auto text = [&](graph::Word word) {
      return graph::is_float(type.dtype) ? fmt::to_string(std::bit_cast<double>(word))
                                         : fmt::to_string(word);
    };
    ADD_FAILURE() << fmt::format("output {}, of {}{}: element {} is {}, and not {}", output,
                                 type.dtype, type.sizes, got - actual[output].begin(), text(*got),
                                 text(*wanted));
  }
}

TEST(Sorts, OrderLinesAroundEachSizeOfTileAndRun) {
  for (const Dims& shape : {Dims{1, 1}, Dims{300, 7}, Dims{257, 8}, Dims{130, 9}, Dims{5, 1000},
                            Dims{2, 2048}, Dims{2, 2049}, Dims{1, 4096}, Dims{2, 10300}}) {
    SCOPED_TRACE(fmt::format("{}", shape));
    expect_right([&] { return Tensors{order(keys(shape), 1, shape[1])}; });
  }
}

TEST(Sorts, KeepTheFirstOfAnyCount) {
  for (const auto& [shape, count] : std::vector<std::pair<Dims, int64_t>>{{{600, 8}, 2},
                                                                          {{70, 64}, 9},
                                                                          {{3, 2050}, 1},
                                                                          {{2, 7000}, 50},
                                                                          {{1, 9000}, 512},
                                                                          {{2, 6200}, 513},
                                                                          {{1, 11000}, 2500}}) {
    SCOPED_TRACE(fmt::format("{} of {}", count, shape));
    expect_right([&] { return Tensors{order(keys(shape), 1, count, /*descending=*/true)}; });
  }
}

TEST(Sorts, OrderEveryDtype) {
  for (const graph::DtypeInfo& row : graph::kDtypes) {
    SCOPED_TRACE(row.name);
    expect_right([&] { return Tensors{order(keys({2100}, row.dtype), 0, 2100, row.bytes != 4)}; });
  }
  expect_right([] {
    const Tensor extremes = tensor<int64_t>({INT64_MAX, INT64_MIN, 1, INT64_MAX, -1, 1LL << 32});
    return Tensors{order(extremes, 0, 6), order(extremes, 0, 6, /*descending=*/true)};
  });
}

TEST(Sorts, OrderALineThatTheThreadsShare) {
  if (current_device().is_cuda()) GTEST_SKIP() << "a GPU has no such lines";
  constexpr int64_t kLength = 66000;
  expect_right([] {
    return Tensors{order(keys({kLength}), 0, kLength),
                   order(keys({kLength}, kBool), 0, 30000, /*descending=*/true),
                   order(integers({kLength}, 0, 1LL << 31) * 1000003, 0, kLength)};
  });
}

TEST(Sorts, TakeAnyAxisAndStrides) {
  expect_right([] {
    const Tensor x = keys({6, 40, 35});
    return Tensors{order(x, 0, 6),
                   order(x, 1, 40),
                   order(x.flip(1).slice(2, 1, 30, 2), 1, 3),
                   order(x.permute({1, 0, 2}), 2, 35),
                   order(keys({300, 5, 2}), 1, 5),
                   order(keys({2100, 3}), 0, 2100),
                   order(keys({9}).expand({4, 9}), 0, 4),
                   order(full({3, 5}, 2), 1, 2)};
  });
}

TEST(Scans, SumLinesAroundEachSizeOfTileAndChunk) {
  for (const Dims& shape :
       {Dims{1, 1, 1}, Dims{300, 7, 1}, Dims{5, 1000, 1}, Dims{2, 2049, 1}, Dims{1, 8192, 1},
        Dims{3, 8193, 1}, Dims{1, 700, 33}, Dims{2, 2600, 3}, Dims{400, 3, 2}, Dims{2, 5, 600}}) {
    SCOPED_TRACE(fmt::format("{}", shape));
    expect_right([&] { return Tensors{scan(Scan::kSum, sixteenths(shape), 1)}; });
  }
}

TEST(Scans, TakeEveryDtypeAndAnyStrides) {
  for (const graph::DtypeInfo& row : graph::kDtypes) {
    SCOPED_TRACE(row.name);
    expect_right(
        [&] {
          const Tensor x = keys({3, 90}, row.dtype);
          return Tensors{scan(Scan::kSum, x.flip(1), 1), scan(Scan::kMin, x.t(), 0)};
        },
        1e-12);
  }
  expect_right([] {
    const Tensor x = sixteenths({4, 5, 6});
    return Tensors{scan(Scan::kSum, x.transpose(0, 1), 2),
                   scan(Scan::kSum, x[1].expand({3, 5, 6}), 0),
                   scan(Scan::kSum, (x > 0).to(kInt64), 1)};
  });
}

TEST(Scans, CombineInEveryWayAndStartAfresh) {
  for (const int64_t length : {100, 9000}) {
    SCOPED_TRACE(length);
    expect_right(
        [&] {
          const Dims shape = {2, length};
          const Tensor starts = drawn(shape, kBool, [&](uint32_t n) { return n % length < 4; });
          const Tensor factors = drawn(shape, kFloat64, [](uint32_t n) {
            return std::exp2(n % 9 - 4.0) * (n % 5 == 0 ? -1.001 : 0.999);
          });
          return Tensors{
              scan(Scan::kMax, keys(shape), 1, starts), scan(Scan::kProd, factors, 1, starts),
              scan(Scan::kProd, drawn(shape, kInt8, [](uint32_t n) { return n % 4 * 2 - 3.0; }), 1),
              scan(Scan::kLogSumExp, integers(shape, 1, 900, kFloat64), 1)};
        },
        1e-11);
  }
}

TEST(Scans, KeepPartialProductsInRangeAndInfinitiesApart) {
  expect_right(
      [] {
        std::vector<double> factors(60, 0x1p900);
        std::fill(factors.begin() + 30, factors.end(), 0x1p-900);
        const Tensor ends =
            doubles({-kInfinity, -kInfinity, 1.0, kInfinity, kInfinity, kNotANumber});
        return Tensors{scan(Scan::kProd, doubles(factors), 0),
                       scan(Scan::kProd, doubles({0x1p-1070, 0x1p1000, 0.0, 2.0, kInfinity}), 0),
                       scan(Scan::kLogSumExp, ends, 0)};
      },
      1e-15);
}

/// Half of them are one row, and a few are out of range.
Tensor tokens(int64_t count, int64_t rows) {
  return drawn({count, 1}, kInt64,
               [&](uint32_t n) { return n % 2 == 0 ? 3 : n / 2 % (rows + 2) - 1; });
}

TEST(LongScatters, AddAndWriteRowsThatRepeat) {
  for (const Dims& shape : {Dims{33, 8}, Dims{256, 5}, Dims{700, 12}, Dims{2500, 4}}) {
    SCOPED_TRACE(fmt::format("{}", shape));
    expect_right([&] {
      const Tensor table = sixteenths({50, shape[1]});
      const Tensor index = tokens(shape[0], 50);
      return Tensors{scatter(Op::ScatterAdd, table, 0, index, sixteenths(shape)),
                     scatter(Op::Scatter, table, 0, index, sixteenths(shape))};
    });
  }
}

TEST(LongScatters, CountAHistogramWithSeveralLevelsOfSums) {
  expect_right([] {
    const Tensor bins = tokens(20'000, 4).flatten();
    return Tensors{scatter(Op::ScatterAdd, zeros({4}, kInt64), 0, bins, ones({20'000}, kInt64))};
  });
}

TEST(LongScatters, TakeAnyAxisStridesAndDtype) {
  expect_right([] {
    const Tensor values = sixteenths({3, 70, 8});
    const Tensor table = sixteenths({3, 9, 8});
    const Tensor rows = tokens(70, 9);
    return Tensors{
        scatter(Op::ScatterAdd, table, 1, integers({3, 70, 8}, 0, 9), values),
        scatter(Op::ScatterAdd, table, 1, integers({3, 70, 1}, 0, 9), values.flip(1)),
        scatter(Op::ScatterAdd, table.slice(2, 0, 4), 1, rows, values.slice(2, 1, 5)),
        scatter(Op::ScatterAdd, table.transpose(1, 2), 2, rows.flatten(), values.transpose(1, 2)),
        scatter(Op::ScatterAdd, table.to(kBFloat16), 1, rows, sixteenths({3, 70, 8}, kBFloat16)),
        scatter(Op::ScatterAdd, keys({9, 4}, kUInt8), 0, rows, keys({70, 4}, kUInt8)),
        scatter(Op::Scatter, keys({9, 4}, kBool), 0, rows, keys({70, 4}, kBool))};
  });
}

TEST(LongScatters, AddShortSegmentsInTheOrderOfTheAxis) {
  // Added to this one by one, each 1 is lost.
  const Tensor totals = full({8}, 0x1p24).index_add_(0, integers({300}, 0, 8), ones({300}));
  EXPECT_EQ(totals.to_vector<float>(), std::vector<float>(8, 0x1p24));
}

TEST(LongScatters, AreSummedInFullBeforeTheyAreAddedToATotal) {
  const Tensor total = tensor(std::vector<float>(100, 0x1p24), {100});
  total.add_(zeros({100}).index_add_(0, tensor(std::vector<int64_t>(40, 7), {40}), ones({40})));
  std::vector<float> expected(100, 0x1p24);
  expected[7] += 40;
  EXPECT_EQ(total.to_vector<float>(), expected);
}

TEST(CustomKernels, ReadASliceThatMoves) {
  const Tensor data = integers({6, 50}, 0, 9);
  const std::vector<int64_t> all = data.to_vector<int64_t>();
  for (int64_t row = 0; row < 6; ++row) {
    const std::span line(all.begin() + 50 * row, 50);
    const Tensor last = data[row].cumsum(0)[-1];
    const Tensor first = data[row].argsort()[0];
    const Tensor threes = zeros({9}, kInt64).scatter_add(0, data[row], data[row])[3];
    EXPECT_EQ(last.item<int64_t>(), std::reduce(line.begin(), line.end()));
    EXPECT_EQ(first.item<int64_t>(), std::ranges::min_element(line) - line.begin());
    EXPECT_EQ(threes.item<int64_t>(), 3 * std::ranges::count(line, 3));
  }
}

class OrderingAtRealSize : public testing::Test {
 protected:
  void SetUp() override {
    const bool is_simulated = std::getenv("SIMULATED_GPU_PTX_DIR") != nullptr;
    if (!current_device().is_cuda() || is_simulated)
      GTEST_SKIP() << "these sizes are for a real GPU";
  }
};

TEST_F(OrderingAtRealSize, RoutersAndSampling) {
  expect_right([] {
    return Tensors{order(keys({65'536, 8}), 1, 2, /*descending=*/true),
                   order(keys({8, 50'257}), 1, 50'257, /*descending=*/true),
                   order(keys({8, 128'256}, kBFloat16), 1, 50, /*descending=*/true),
                   scan(Scan::kSum, sixteenths({8, 50'257}), 1)};
  });
}

TEST_F(OrderingAtRealSize, OneLongRow) {
  expect_right([] {
    constexpr int64_t kLength = 3'000'001;
    return Tensors{order(keys({kLength}), 0, kLength), order(keys({kLength}, kFloat64), 0, 5000),
                   scan(Scan::kSum, sixteenths({kLength}), 0),
                   scan(Scan::kSum, sixteenths({50'000, 40}), 0),
                   scatter(Op::ScatterAdd, zeros({256}), 0, tokens(kLength, 256).flatten(),
                           sixteenths({kLength}))};
  });
}

TEST_F(OrderingAtRealSize, AnEmbeddingsGradientRepeatsBitForBit) {
  const Tensor values = drawn({16'384, 768}, kFloat32, [](uint32_t n) { return n % 1000 / 999.0; });
  for (const int64_t rows : {50'257, 2}) {
    const Tensor index = tokens(16'384, rows).flatten().clamp(0, rows - 1);
    const auto gradient = [&] { return zeros({rows, 768}).index_add_(0, index, values); };
    const Tensor first = gradient();
    const Tensor on_cpu = [&] {
      const DeviceGuard guard("cpu");
      return zeros({rows, 768}, kFloat64)
          .index_add_(0, index.to("cpu"), values.to("cpu").to(kFloat64));
    }();
    EXPECT_LT(((first.to("cpu") - on_cpu).abs() / (on_cpu + 1)).amax().item<double>(), 2e-6)
        << rows;
    EXPECT_TRUE((gradient() == first).all().item<bool>()) << rows;
  }
}

}  // namespace
}  // namespace tarry::test
