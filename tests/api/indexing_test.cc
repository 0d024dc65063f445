#include <cmath>
#include <cstdint>

#include "tests/api/assertions.h"

namespace tarry::test {
namespace {

using host::counting;
using host::samples;

/// Positions below `bound`, with repeats.
HostArray positions(const Dims& shape, int64_t bound) {
  return host::map(samples(shape, 5),
                   [&](double v) { return std::floor((v + 2) / 4 * static_cast<double>(bound)); });
}

Dims replaced(Dims dims, int64_t axis, double value) {
  dims[axis] = static_cast<int64_t>(value);
  return dims;
}

const Dims kShape = {3, 5, 17};

class IndexedAxis : public testing::TestWithParam<int64_t> {
 protected:
  const int64_t axis = GetParam();
  const HostArray x = samples(kShape);
  /// The indexed axis has another length than in `x`.
  const Dims shape = replaced(kShape, axis, 7);
};

TEST_P(IndexedAxis, Gather) {
  const HostArray index = positions(shape, kShape[axis]);
  EXPECT_TRUE(holds(
      x.upload().gather(axis, index.upload(kInt64)),
      host::generate(shape, [&](const Dims& i) { return x.at(replaced(i, axis, index.at(i))); })));
}

TEST_P(IndexedAxis, IndexSelect) {
  const HostArray index = positions(7, kShape[axis]);
  EXPECT_TRUE(holds(x.upload().index_select(axis - 3, index.upload(kInt64)),
                    host::generate(shape, [&](const Dims& i) {
                      return x.at(replaced(i, axis, index.at(i[axis])));
                    })));
}

TEST_P(IndexedAxis, ScatterAdd) {
  const HostArray index = positions(shape, kShape[axis]);
  const HostArray source = samples(shape, 1);
  HostArray expected = x;
  for (const Dims& i : host::indices(shape))
    expected.at(replaced(i, axis, index.at(i))) += source.at(i);
  const Tensor base = x.upload();
  EXPECT_TRUE(holds(base.scatter_add(axis, index.upload(kInt64), source.upload()), expected));
  EXPECT_TRUE(holds(base, x));
}

TEST_P(IndexedAxis, IndexAdd) {
  const HostArray index = positions(7, kShape[axis]);
  const HostArray source = samples(shape, 1);
  HostArray expected = x;
  for (const Dims& i : host::indices(shape))
    expected.at(replaced(i, axis, index.at(i[axis]))) += source.at(i);
  const Tensor base = x.upload();
  base.index_add_(axis, index.upload(kInt64), source.upload());
  EXPECT_TRUE(holds(base, expected));
}

INSTANTIATE_TEST_SUITE_P(, IndexedAxis, testing::Range<int64_t>(0, 3));

TEST(Indexing, GatherTakesIndicesSmallerThanTheSource) {
  EXPECT_TRUE(holds(counting({3, 3}).upload().gather(1, tensor({2, 0}, {2, 1})), {{2, 1}, {2, 3}}));
}

TEST(Indexing, ScatterAddTakesIndicesSmallerThanItsOperands) {
  const Tensor source = counting({3, 3}).upload();
  EXPECT_TRUE(holds(ones({3, 2}).scatter_add(1, tensor({1, 1, 1, 0}, {2, 2}), source),
                    {{3, 2}, {1, 2, 5, 4, 1, 1}}));
}

TEST(Indexing, EmbeddingAddsAnAxisToTheIndices) {
  const Tensor table = counting({3, 2}).upload();
  EXPECT_TRUE(holds(embedding(table, tensor({2, 0, 1, 2}, {2, 2}).t()),
                    {{2, 2, 2}, {4, 5, 2, 3, 0, 1, 4, 5}}));
  EXPECT_TRUE(holds_list(embedding(table, tensor({1}, {})), {2, 3}));
}

TEST(Indexing, WorksOnViewsAndComputedIndices) {
  const Tensor x = counting({2, 3}).upload();
  EXPECT_TRUE(
      holds(x.t().index_select(0, 2 - arange(3).slice(0, 0, 3, 2)), {{2, 2}, {2, 5, 0, 3}}));
  x.select(1, 1).index_add_(0, tensor({1, 1}), tensor({10.0, 20.0}));
  EXPECT_TRUE(holds(x, {{2, 3}, {0, 1, 2, 3, 34, 5}}));
}

TEST(Indexing, WorksOnIntegersAndBools) {
  const Tensor index = tensor({1, 1, 0});
  EXPECT_TRUE(holds_list(index.gather(0, index), {1, 1, 1}, kInt64));
  EXPECT_TRUE(holds_list(tensor({false, true}).gather(0, index), {1, 1, 0}, kBool));
  EXPECT_TRUE(
      holds_list(zeros({2}, kInt64).index_add_(0, index, ones({3}, kInt64)), {1, 2}, kInt64));
}

TEST(Indexing, NoIndicesReadAndWriteNothing) {
  const Tensor x = counting({2, 2}).upload();
  const Tensor none = zeros({0}, kInt64);
  EXPECT_TRUE(holds(x.index_select(0, none), {{0, 2}, {}}));
  EXPECT_TRUE(holds(x.index_add_(0, none, zeros({0, 2})), counting({2, 2})));
}

TEST(Indexing, IndexAddReadsItsOwnTargetFirst) {
  const Tensor x = tensor({1.0, 2.0, 4.0});
  EXPECT_TRUE(holds_list(x.index_add_(0, tensor({1, 2, 0}), x), {5, 3, 6}));
}

}  // namespace
}  // namespace tarry::test
