// What the host can tell of computed integers, and what a check costs when it cannot.

#include <gmock/gmock.h>

#include "lazy/ops/scans.h"
#include "tests/inspection.h"
#include "tests/programs/dice.h"

namespace tarry::test {
namespace {

using testing::ElementsAre;

using Checks = FreshSession;

constexpr int64_t kLength = 6;

Tensor random_integers(Dice& dice, int depth) {
  if (depth == 0) {
    const int64_t scale = std::array<int64_t, 4>{1, 1, 40, int64_t{1} << 59}[dice.below(4)];
    std::vector<int64_t> values(kLength);
    const int64_t least = dice.one_in(2) ? 0 : -4;
    for (int64_t& value : values) value = (least + dice.below(9)) * scale;
    return dice.one_in(6) ? arange(kLength) : tensor(values, {kLength});
  }
  const Tensor a = random_integers(dice, depth - 1);
  const Tensor b = random_integers(dice, dice.below(depth));
  const int64_t number = 1 + dice.below(5);
  // clang-format off
  switch (dice.below(23)) {
    case 0:  return a + b;
    case 1:  return a - b;
    case 2:  return a * b;
    case 3:  return (-a).abs();
    case 4:  return floor_divide(a, number);
    case 5:  return a % number;
    case 6:  return maximum(a, b);
    case 7:  return minimum(a, b);
    case 8:  return a & b;
    case 9:  return a ^ b;
    case 10: return where(a < b, a, b.flip(0));
    case 11: return where(a == number, b, a);
    case 12: return a.to(std::array{kBool, kUInt8, kInt8, kInt32}[dice.below(4)]).to(kInt64);
    case 13: return cat({a.slice(0, 2), b.slice(0, 0, 2)});
    case 14: return a.view({2, 3}).gather(1, tensor<int64_t>({2, 0, 1, 1, 2, 0}, {2, 3})).flatten();
    case 15: return a.sum().expand({kLength}).clone();
    case 16: return a.argmax(0).expand({kLength}).clone();
    case 17: return randint(-number, number, {kLength});
    case 18: return a.view({2, 3}).transpose(0, 1).flatten();
    case 19: return a.view({2, 3}).cumsum(number % 2).flatten();
    case 20: return lazy::running_products(a, 0);
    case 21: return a.argsort();
    default: return (a != b).to(kInt64);
  }
  // clang-format on
}

TEST_F(Checks, WhatTheHostKnowsIsWhatTheDeviceComputes) {
  Dice dice(1);
  std::vector<Tensor> results;
  std::vector<lazy::Known> claims;
  for (int i = 0; i < 150; ++i) {
    const lazy::Storage& storage =
        *lazy::impl(results.emplace_back(random_integers(dice, 3))).storage;
    const lazy::Session::Locked locked = session().lock();
    lazy::Recording& recording = locked->recording();
    claims.push_back({.bounds = recording.known().bounds(recording.tape(), storage.node),
                      .elements = recording.known().elements(recording.tape(), storage.node)});
  }
  int exact = 0;
  int narrow = 0;
  for (size_t i = 0; i < results.size(); ++i) {
    const std::vector<int64_t> values = results[i].to_vector<int64_t>();
    EXPECT_TRUE(claims[i].bounds.contains(lazy::Bounds::around(values))) << i;
    if (claims[i].elements) EXPECT_EQ(*claims[i].elements, values) << i;
    exact += claims[i].elements ? 1 : 0;
    narrow += lazy::Bounds{-1000, 1000}.contains(claims[i].bounds) ? 1 : 0;
  }
  EXPECT_GT(exact, 5);
  EXPECT_GT(narrow, 50);
}

TEST_F(Checks, OfTheUsualIndicesAreDecidedOnTheHost) {
  const Tensor table = randn({8, 8});
  const Tensor scores = randn({4, 8});
  const Tensor unknown = (scores[0] * 100).to(kInt64);
  const Tensor order = scores[1].argsort();
  mark_step();
  for (const Tensor& index :
       {arange(4) + 2, scores.argmax(1), order.slice(0, 2, 5), randint(8, {3}), unknown.clamp(0, 7),
        unknown % 8, std::get<1>(scores.topk(2)), (scores > 0).cumsum(0),
        (scores > 0).slice(1, 0, 7).cumsum(1), tensor({7, -7, 7}).cumsum(0)})
    embedding(table, index);
  EXPECT_FALSE(session().lock()->is_in_doubt());
}

TEST_F(Checks, OnTheDeviceComputeNoMatmulTwiceAndKeepAnEarlierUpdateInPlace) {
  const Tensor cache = zeros({4, 4});
  const Tensor x = ones({4, 4});
  const Tensor total = zeros({4});
  start_counting();
  const std::byte* place = address_of(cache);
  for (int step = 0; step < 2; ++step) {
    cache[0].add_(1);
    const Tensor y = x.matmul(cache);
    total.add_(y[0].gather(0, y[1].to(kInt64)));
    lazy::Flattened checks;
    session().lock()->recording().flatten_checks(checks);
    EXPECT_EQ(checks.values.size(), 4) << "the extremes, the matmul's result and the index";
    checks = {};
    mark_step();
  }
  EXPECT_EQ(address_of(cache), place);
  EXPECT_EQ(metrics::graph_count(), 2);
  EXPECT_THAT(floats(total), ElementsAre(3, 3, 3, 3));
  EXPECT_THAT(floats(cache[0]), ElementsAre(2, 2, 2, 2));
}

}  // namespace
}  // namespace tarry::test
