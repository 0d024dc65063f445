// Each claim about layouts is checked against the positions themselves, on random layouts.

#include "graph/layout.h"

#include <algorithm>
#include <random>
#include <set>

#include <gtest/gtest.h>

namespace tarry::graph {
namespace {

using Positions = std::vector<int64_t>;

constexpr int kTrials = 20'000;

Positions positions_of(const Layout& layout) {
  Positions positions;
  for_each_position(layout, [&](int64_t position) { positions.push_back(position); });
  return positions;
}

class Layouts : public testing::Test {
 protected:
  int64_t below(int64_t bound) { return static_cast<int64_t>(random_() % bound); }

  Dims factors_of(int64_t count) {
    Dims sizes;
    for (int i = 0; i < 2; ++i) {
      const int64_t size = 1 + below(6);
      if (count % size != 0) continue;
      sizes.push_back(size);
      count /= size;
    }
    sizes.push_back(count);
    return sizes;
  }

  /// Transposes, reversals and slices of `count` elements.
  Layout view_of(int64_t count) {
    Layout layout = Layout::dense(factors_of(count));
    while (below(3) > 0) {
      const auto rank = static_cast<int64_t>(layout.rank());
      layout = layout.transposed(below(rank), below(rank));
      const int64_t start = below(2) * below(layout.sizes[0]);
      layout.offset += start * layout.strides[0];
      layout.sizes[0] -= start + below(2) * below(layout.sizes[0] - start);
      if (below(4) > 0) continue;
      layout.offset += (layout.sizes[0] - 1) * layout.strides[0];
      layout.strides[0] *= -1;
    }
    return layout;
  }

 private:
  std::mt19937_64 random_{std::mt19937_64::default_seed};
};

TEST_F(Layouts, ComposeToTheSamePositions) {
  int composed = 0;
  for (int trial = 0; trial < kTrials; ++trial) {
    const Layout inner = view_of(120);
    const Layout outer = view_of(inner.numel());
    const std::optional<Layout> both = compose(inner, outer);
    if (!both) continue;
    ++composed;
    const Positions through = positions_of(inner);
    Positions expected = positions_of(outer);
    for (int64_t& position : expected) position = through[position];
    ASSERT_EQ(positions_of(*both), expected);
  }
  EXPECT_GT(composed, kTrials / 2);
}

TEST_F(Layouts, ReshapeAndCoalesceToTheSamePositions) {
  int reshaped = 0;
  for (int trial = 0; trial < kTrials; ++trial) {
    const Layout layout = view_of(120);
    ASSERT_EQ(positions_of(layout.coalesced()), positions_of(layout));
    if (const std::optional<Layout> other = layout.reshaped(factors_of(layout.numel()))) {
      ++reshaped;
      ASSERT_EQ(positions_of(*other), positions_of(layout));
    }
  }
  EXPECT_GT(reshaped, kTrials / 2);
}

TEST_F(Layouts, AreDisjointOnlyIfTheyShareNoPosition) {
  int apart = 0;
  for (int trial = 0; trial < kTrials; ++trial) {
    const Layout a = view_of(24);
    const Layout b = view_of(24);
    if (!disjoint(a, b)) continue;
    ++apart;
    const Positions first = positions_of(a);
    ASSERT_EQ(std::ranges::find_first_of(first, positions_of(b)), first.end());
  }
  EXPECT_GT(apart, kTrials / 100);
}

TEST_F(Layouts, AreInjectiveExactlyIfNoPositionRepeats) {
  int injective = 0;
  for (int trial = 0; trial < kTrials; ++trial) {
    Layout layout;
    for (int64_t rank = below(5); rank > 0; --rank) {
      layout.sizes.push_back(1 + below(4));
      layout.strides.push_back(below(31) - 10);
    }
    const Positions positions = positions_of(layout);
    const bool repeats = std::set(positions.begin(), positions.end()).size() < positions.size();
    ASSERT_EQ(layout.is_injective(), !repeats);
    injective += repeats ? 0 : 1;
  }
  EXPECT_GT(injective, kTrials / 10);
  EXPECT_LT(injective, kTrials * 9 / 10);
}

TEST_F(Layouts, OfAPermutationInvert) {
  for (int trial = 0; trial < kTrials; ++trial) {
    const Layout layout = view_of(60);
    if (!layout.is_permutation_of(60)) continue;
    const Positions forward = positions_of(layout);
    const Positions back = positions_of(layout.inverse());
    for (int64_t i = 0; i < 60; ++i) ASSERT_EQ(forward[back[i]], i);
  }
}

TEST_F(Layouts, OfTwoColumnRangesAreDisjoint) {
  const Layout left{.sizes = {4, 3}, .strides = {8, 1}};
  EXPECT_TRUE(disjoint(left, {.sizes = {4, 5}, .strides = {8, 1}, .offset = 3}));
  EXPECT_FALSE(disjoint(left, {.sizes = {4, 5}, .strides = {8, 1}, .offset = 2}));
}

}  // namespace
}  // namespace tarry::graph
