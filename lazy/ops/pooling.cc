#include "lazy/ops/pooling.h"

#include <numeric>

#include "lazy/autograd/node.h"
#include "lazy/ops/arithmetic.h"
#include "lazy/ops/precision.h"
#include "lazy/recording/data_checks.h"
#include "tarry/convolution.h"
#include "tarry/creation.h"
#include "tarry/functions.h"

namespace tarry {
namespace {

/// Up to this many taps are combined one by one, in one kernel and with no copy of them all.
constexpr int64_t kMaxUnrolled = 16;

struct Greatest {
  static constexpr double kOutside = -std::numeric_limits<double>::infinity();
  static Tensor beats(const Tensor& tap, const Tensor& best) { return (best < tap) | tap.isnan(); }
  static Tensor of(const Tensor& best, const Tensor& tap) {
    return where(beats(tap, best), tap, best);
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

/// A large window is reduced one axis at a time. Starting from the last axis makes a tie go to the
/// first element in row-major order, as it does in a small window.
template <typename Fold>
Tensor pooled(const lazy::Pooling& pooling, Tensor x) {
  if (pooling.tap_count() <= kMaxUnrolled) return folded<Fold>(pooling, x);
  for (size_t axis = pooling.padding().size(); axis-- > 0;) {
    const auto dim = static_cast<int64_t>(axis) + 2;
    const lazy::Pooling part = pooling.along(axis, x);
    const bool is_whole = part.tap_count() == x.size(dim) && part.padding()[axis] == 0;
    x = is_whole ? Fold::along(x, dim) : folded<Fold>(part, x);
  }
  return x;
}

/// `x` padded with copies of its edges. A window that reaches the padding also covers that edge, so
/// its greatest element is unchanged. But unlike minus infinity, a copy passes its gradient on.
Tensor with_repeated_edges(Tensor x, const Dims& padding) {
  for (size_t axis = 0; axis < padding.size(); ++axis) {
    if (padding[axis] == 0) continue;
    const auto dim = static_cast<int64_t>(axis) + 2;
    Dims margin = x.sizes();
    margin[dim] = padding[axis];
    x = cat({x.slice(dim, 0, 1).expand(margin), x, x.slice(dim, -1).expand(margin)}, dim);
  }
  return x;
}

}  // namespace

namespace lazy {

std::tuple<Tensor, Tensor> max_pool_with_indices(const Pooling& pooling, const Tensor& x) {
  const Dims image = spatial(x.sizes());
  const std::vector<Tensor> taps = pooling.taps(x, Greatest::kOutside);
  const Dtype narrowest = graph::numel(image) > INT32_MAX ? kInt64 : kInt32;
  const std::vector<Tensor> indices =
      pooling.taps(arange(graph::numel(image)).view(image).to(narrowest), -1);
  Tensor best = taps[0];
  Tensor index = indices[0].expand(best.sizes());
  for (size_t i = 1; i < taps.size(); ++i) {
    // The padding has the index -1, and gives way even to an element of minus infinity.
    const Tensor wins = Greatest::beats(taps[i], best) | (index < 0);
    best = where(wins, taps[i], best);
    index = where(wins, indices[i], index);
  }
  return {best, index.to(kInt64)};
}

// A scatter takes the windows of an image one after another. For a small window, each element can
// instead ask those that cover it whether they chose it, and then all of them run at once.
Tensor max_pool_gradient(const Pooling& pooling, const Tensor& g, const Tensor& x,
                         const Tensor& indices) {
  constexpr int64_t kMostTapsAsked = 27;
  const Dims image = spatial(x.sizes());
  if (pooling.tap_count() > kMostTapsAsked || graph::numel(image) > INT32_MAX) {
    const TrustedIndices of_the_forward_pass;
    return zeros_like(x)
        .flatten(2)
        .scatter_add(2, indices.flatten(2), g.flatten(2))
        .view(x.sizes());
  }

  // Places that do not exist chose nothing.
  const std::vector<Pooling::Phase> phases = pooling.phases();
  const Dims& stride = pooling.stride();
  const auto dim_of = [&](size_t axis) { return static_cast<int64_t>(axis) - std::ssize(image); };
  Dims before = image;
  std::vector<int64_t> margins;
  for (size_t axis = image.size(); axis-- > 0;) {
    int64_t after = before[axis] = 0;
    for (const Pooling::Phase& phase : phases) {
      const int64_t count = (image[axis] - phase.start[axis] + stride[axis] - 1) / stride[axis];
      for (const Dims& first : phase.first_places) {
        before[axis] = std::max(before[axis], -first[axis]);
        after = std::max(after, first[axis] + count - g.size(dim_of(axis)));
      }
    }
    margins.insert(margins.end(), {before[axis], after});
  }
  const Tensor gradients = pad(g, margins, 0);
  const Tensor choices = pad(indices.to(kInt32), margins, -1);

  Tensor result = zeros_like(x);
  for (const Pooling::Phase& phase : phases) {
    const auto in_phase = [&](Tensor all) {
      for (size_t axis = 0; axis < image.size(); ++axis)
        all = all.slice(dim_of(axis), phase.start[axis], image[axis], stride[axis]);
      return all;
    };
    const Tensor here = in_phase(arange(graph::numel(image)).view(image)).to(kInt32);
    if (here.numel() == 0) continue;
    Tensor total;
    for (const Dims& first : phase.first_places) {
      const auto covering = [&](Tensor places) {
        for (size_t axis = 0; axis < image.size(); ++axis) {
          const int64_t from = before[axis] + first[axis];
          places = places.slice(dim_of(axis), from, from + here.size(dim_of(axis)));
        }
        return places;
      };
      const Tensor share =
          select(covering(choices) == here, widened(covering(gradients)), Literal(0));
      total = total.defined() ? total + share : share;
    }
    in_phase(result).copy_(total);
  }
  return result;
}

Tensor average_pool(const Pooling& pooling, const Tensor& x, int64_t divisor) {
  return pooled<Total>(pooling, x) / Literal(divisor);
}

Tensor average_pool(const Pooling& pooling, const Tensor& x, Padding padding) {
  // Pooling an image of ones counts the elements of each window.
  Dims counted = x.sizes();
  counted[0] = counted[1] = 1;
  for (size_t axis = 2; padding == Padding::Counted && axis < counted.size(); ++axis)
    counted[axis] += 2 * pooling.padding()[axis - 2];
  return pooled<Total>(pooling, x) /
         pooled<Total>(padding == Padding::Counted ? pooling.over_padded() : pooling,
                       ones(counted, x.dtype()));
}

}  // namespace lazy

Tensor max_pool(const Tensor& x, const Dims& window, const PoolOptions& options) {
  return lazy::observed("max_pool", {x}, [&] {
    const lazy::Pooling pooling("max_pool", x, window, options.stride, options.padding);
    if (!lazy::tracks(x) || x.numel() == 0) return pooled<Greatest>(pooling, x);
    return pooled<Greatest>(pooling.over_padded(), with_repeated_edges(x, pooling.padding()));
  });
}

Tensor avg_pool(const Tensor& x, const Dims& window, const PoolOptions& options) {
  return lazy::in_full_precision("avg_pool", {x}, [&](const Tensor& input) {
    const lazy::Pooling pooling("avg_pool", input, window, options.stride, options.padding);
    return lazy::average_pool(pooling, input, pooling.tap_count());
  });
}

}  // namespace tarry
