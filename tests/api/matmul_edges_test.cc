// The shapes, strides and alignments at which a matmul library changes kernels or refuses a call.

#include <cmath>
#include <random>
#include <tuple>

#include "tests/api/assertions.h"

namespace tarry::test {
namespace {

struct Precision {
  const char* name;
  Dtype dtype;
  /// The bits of the significand, with the leading one.
  int digits;
};

constexpr Precision kSingle = {.name = "float32", .dtype = kFloat32, .digits = 24};
constexpr Precision kBrain = {.name = "bfloat16", .dtype = kBFloat16, .digits = 8};
constexpr Precision kHalf = {.name = "float16", .dtype = kFloat16, .digits = 11};

/// How an operand lies in its buffer, in elements.
struct Placement {
  Dims batch;
  bool transposed = false;
  /// What the leading dimension has beyond the extent.
  int64_t padding = 0;
  int64_t offset = 0;
};

/// [m, k] by [k, n].
struct Edge {
  const char* name;
  int64_t m, k, n;
  Placement lhs;
  Placement rhs;
};

std::ostream& operator<<(std::ostream& out, const Edge& edge) { return out << edge.name; }
std::ostream& operator<<(std::ostream& out, const Precision& each) { return out << each.name; }

std::vector<Edge> edges() {
  const Placement transposed = {.transposed = true};
  return {
      {"AllOnes", 1, 1, 1},
      {"Dot", 1, 67, 1},
      {"OneRow", 1, 24, 16},
      {"OneRowTransposed", 1, 24, 16, transposed, transposed},
      {"OneColumn", 16, 24, 1},
      {"OneColumnPadded", 16, 24, 1, {.padding = 1}, {.padding = 2}},
      {"Outer", 16, 1, 24},
      {"OuterTransposed", 17, 1, 9, {.transposed = true, .padding = 3}, transposed},
      {"Aligned", 64, 32, 48},
      {"LhsTransposed", 32, 16, 24, transposed, {}},
      {"RhsTransposed", 32, 16, 24, {}, transposed},
      {"BothTransposed", 32, 16, 24, transposed, transposed},
      {"OddExtents", 33, 17, 35},
      {"OddExtentsTransposed", 33, 17, 35, transposed, transposed},
      {"OddLeadingDimensions", 16, 32, 24, {.padding = 1}, {.padding = 3}},
      {"EvenLeadingDimensions", 16, 32, 24, {.padding = 2}, {.transposed = true, .padding = 4}},
      {"OddOffsets", 16, 32, 24, {.offset = 1}, {.offset = 3}},
      {"EvenOffsets", 16, 32, 24, {.offset = 4}, {.transposed = true, .offset = 2}},
      // A library divides such a sum between blocks, and must not round the parts to 16 bits.
      {"LongInnerAxis", 8, 1024, 8},
      {"Batches", 16, 8, 24, {.batch = {3}}, {.batch = {3}, .transposed = true}},
      {"OddBatchStrides", 5, 7, 3, {.batch = {3}, .offset = 1}, {.batch = {3}, .padding = 2}},
      {"BatchesOfDots", 1, 9, 1, {.batch = {5}}, {.batch = {5}}},
      {"BroadcastLhs", 8, 16, 8, {}, {.batch = {3}}},
      {"BroadcastRhs", 8, 16, 8, {.batch = {3}, .transposed = true}, {.batch = {1}}},
      {"BroadcastBoth", 5, 8, 9, {.batch = {2, 1}}, {.batch = {1, 3}, .padding = 1}},
  };
}

/// The same numbers on the host and on the device.
struct Sample {
  HostArray host;
  Tensor device;
};

Dims with_matrix(Dims batch, int64_t rows, int64_t columns) {
  batch.push_back(rows);
  batch.push_back(columns);
  return batch;
}

HostArray magnitudes(const HostArray& x) {
  return host::map(x, [](double value) { return std::abs(value); });
}

class MatmulEdges : public testing::TestWithParam<std::tuple<Edge, Precision>> {
 protected:
  /// Numbers in (-1, 1) that use all the digits of the dtype, and that it holds exactly.
  HostArray draw(const Dims& shape, const Precision& of) {
    const int most = (1 << of.digits) - 1;
    std::uniform_int_distribution<int> whole(-most, most);
    return host::generate(shape,
                          [&](const Dims&) { return std::ldexp(whole(random_), -of.digits); });
  }

  /// The rest of the buffer is NaN, so a read outside the matrix spoils the result.
  Sample place(int64_t rows, int64_t columns, const Placement& placement) {
    const HostArray numbers = draw(with_matrix(placement.batch, rows, columns), precision);
    if (placement.transposed) std::swap(rows, columns);
    const Dims padded = with_matrix(placement.batch, rows, columns + placement.padding);
    const HostArray stored = host::generate(padded, [&](Dims index) {
      if (index.back() >= columns) return kNaN;
      if (placement.transposed) std::swap(index.back(), index[index.size() - 2]);
      return numbers.at(index);
    });
    std::vector<double> buffer(placement.offset, kNaN);
    buffer.insert(buffer.end(), stored.values.begin(), stored.values.end());
    const Tensor view = tensor(buffer, std::ssize(buffer), precision.dtype)
                            .slice(0, placement.offset)
                            .view(padded)
                            .slice(-1, 0, columns);
    return {.host = numbers, .device = placement.transposed ? view.transpose(-1, -2) : view};
  }

  /// `actual` is `lhs` times `rhs`, plus `addend`, summed in float32 in any order.
  testing::AssertionResult is_matmul_plus(const HostArray& addend, const Tensor& actual,
                                          const Precision& result) const {
    const HostArray expected = exact + addend;
    if (actual.dtype() != result.dtype || actual.sizes() != expected.shape)
      return testing::AssertionFailure() << "it is " << actual.dtype() << actual.sizes();
    const HostArray all_terms = terms + magnitudes(addend);
    const std::vector<double> values = actual.to_vector<double>();
    for (size_t i = 0; i < values.size(); ++i) {
      // Tensor cores truncate, so each step of the sum may lose a whole last place of float32.
      const double summing = static_cast<double>(edge.k + 1) * 0x1p-23 * all_terms.values[i];
      // The matmul may be rounded to its operands' dtype, and then the sum to the result's.
      const double before = std::ldexp(std::abs(exact.values[i]) + summing, -precision.digits);
      const double after =
          std::ldexp(std::abs(expected.values[i]) + summing + before, -result.digits);
      const double bound = summing + before + after;
      if (std::abs(values[i] - expected.values[i]) <= bound) continue;
      return testing::AssertionFailure()
             << "element " << i << " is " << values[i] << ", not within " << bound << " of "
             << expected.values[i];
    }
    return testing::AssertionSuccess();
  }

  testing::AssertionResult accumulates_into(const Precision& result) {
    const HostArray start = draw(exact.shape, result);
    const Tensor total = tensor(start.values, start.shape, result.dtype);
    total.add_(matmul(lhs.device, rhs.device));
    return is_matmul_plus(start, total, result);
  }

 private:
  std::mt19937 random_;  // NOLINT(bugprone-random-generator-seed)

 protected:
  const Edge edge = std::get<Edge>(GetParam());
  const Precision precision = std::get<Precision>(GetParam());
  const Sample lhs = place(edge.m, edge.k, edge.lhs);
  const Sample rhs = place(edge.k, edge.n, edge.rhs);
  const HostArray exact = host::matmul(lhs.host, rhs.host);
  /// The sum of the magnitudes of each element's terms.
  const HostArray terms = host::matmul(magnitudes(lhs.host), magnitudes(rhs.host));
};

// Each form is read before the next is recorded, so that they share no matmul.
TEST_P(MatmulEdges, AreRightAloneWithABiasAndAccumulating) {
  const HostArray nothing = {.shape = {}, .values = {0}};
  EXPECT_TRUE(is_matmul_plus(nothing, matmul(lhs.device, rhs.device), precision));

  const Sample bias = place(1, edge.n, {.offset = edge.rhs.offset});
  const Tensor biased = edge.rhs.batch.empty() ? linear(lhs.device, rhs.device.t(), bias.device[0])
                                               : matmul(lhs.device, rhs.device) + bias.device[0];
  EXPECT_TRUE(is_matmul_plus(bias.host, biased, precision));

  EXPECT_TRUE(accumulates_into(precision));
  // A weight's gradient does this under autocast.
  if (precision.dtype != kFloat32) EXPECT_TRUE(accumulates_into(kSingle));
}

INSTANTIATE_TEST_SUITE_P(, MatmulEdges,
                         testing::Combine(testing::ValuesIn(edges()),
                                          testing::Values(kSingle, kBrain, kHalf)),
                         [](const auto& info) {
                           return std::string(std::get<Edge>(info.param).name) + "_" +
                                  std::get<Precision>(info.param).name;
                         });

}  // namespace
}  // namespace tarry::test
