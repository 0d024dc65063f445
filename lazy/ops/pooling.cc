#include <numeric>

#include "lazy/autograd/node.h"
#include "lazy/convolution.h"
#include "lazy/functions.h"
#include "lazy/ops/arithmetic.h"
#include "lazy/ops/precision.h"
#include "lazy/ops/windows.h"

namespace tarry {
namespace {

/// Up to this many taps are combined one by one, in one kernel and with no copy of them all.
constexpr int64_t kMaxUnrolled = 16;

struct Greatest {
  static constexpr double kOutside = -std::numeric_limits<double>::infinity();
  static Tensor of(const Tensor& best, const Tensor& tap) {
    return where((best < tap) | tap.isnan(), tap, best);
  }
  static Tensor along(const Tensor& x, int64_t dim) {
    return std::get<0>(x.max(dim, /*keepdim=*/true));
  }
};

struct Total {
  static constexpr double kOutside = 0;
  static Tensor of(const Tensor& total, const Tensor& tap) { return total + tap; }
  static Tensor along(const Tensor& x, int64_t dim) { return x.sum(dim, /*keepdim=*/true); }
};

template <typename Fold>
Tensor folded(const lazy::Pooling& pooling, const Tensor& x) {
  const std::vector<Tensor> taps = pooling.taps(x, Fold::kOutside);
  if (std::ssize(taps) > kMaxUnrolled) return Fold::along(stack(taps, 2), 2).squeeze(2).clone();
  return std::accumulate(taps.begin() + 1, taps.end(), taps[0].clone(), Fold::of);
}

/// A large window goes one axis at a time, from the last, so that a tie goes to the same element.
template <typename Fold>
Tensor pooled(std::string_view caller, Tensor x, const Dims& size, const PoolOptions& options) {
  const lazy::Pooling pooling(caller, x, size, options.stride, options.padding);
  if (pooling.tap_count() <= kMaxUnrolled) return folded<Fold>(pooling, x);
  for (size_t axis = pooling.padding().size(); axis-- > 0;) {
    const auto dim = static_cast<int64_t>(axis) + 2;
    const lazy::Pooling part = pooling.along(axis, x);
    const bool is_whole = part.tap_count() == x.size(dim) && part.padding()[axis] == 0;
    x = is_whole ? Fold::along(x, dim) : folded<Fold>(part, x);
  }
  return x;
}

}  // namespace

Tensor max_pool(const Tensor& x, const Dims& window, const PoolOptions& options) {
  return lazy::observed("max_pool", {x},
                        [&] { return pooled<Greatest>("max_pool", x, window, options); });
}

Tensor avg_pool(const Tensor& x, const Dims& window, const PoolOptions& options) {
  return lazy::in_full_precision("avg_pool", {x}, [&](const Tensor& input) {
    const Tensor totals = pooled<Total>("avg_pool", input, window, options);
    return totals / lazy::Literal(
                        graph::numel(lazy::per_axis("avg_pool", "window", window, x.dim() - 2, 1)));
  });
}

}  // namespace tarry
