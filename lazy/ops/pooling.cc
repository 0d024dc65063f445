#include "lazy/ops/pooling.h"

#include <numeric>

#include "lazy/autograd/node.h"
#include "lazy/ops/arithmetic.h"
#include "lazy/ops/precision.h"
#include "lazy/recording/data_checks.h"
#include "tarry/convolution.h"
#include "tarry/functions.h"

namespace tarry {
namespace {

using lazy::Literal;
using lazy::Pooling;
using lazy::Slide;

// Up to this many taps are combined one by one, in one kernel. A larger window is reduced one axis
// at a time.
constexpr int64_t kMostTapsAdded = 16;
constexpr int64_t kMostTapsCompared = 27;

constexpr double kLeast = -std::numeric_limits<double>::infinity();

// These two make tensors on the device of `x`.

/// 0, 1, 2 and so on in row-major order.
Tensor counting(const Tensor& x, const Dims& sizes) {
  return lazy::record::iota(lazy::impl(x).session(), sizes);
}

Tensor filled(const Tensor& x, const Dims& sizes, int64_t value) {
  return lazy::record::fill("pooling", lazy::impl(x).session(), Literal(value),
                            {.dtype = x.dtype(), .sizes = sizes});
}

Tensor is_below(const Tensor& x, int64_t bound) {
  return lazy::compare("pooling", graph::Op::Lt, x, Literal(bound));
}

Tensor window_sums(const Slide& slide, const Tensor& x);

/// For each of `length` elements, the sum of `g` over the windows that cover it. Averages have no
/// dilation.
Tensor covering_sums(const Slide& slide, const Tensor& g, int64_t length) {
  const int64_t dim = slide.dim;
  const auto counting_along = [&](int64_t axis, int64_t count) {
    Dims sizes = count;
    while (std::ssize(sizes) < -axis) sizes.push_back(1);
    return counting(g, sizes);
  };
  // How many whole strides fit in a window. Below, each stride's elements share a sum of so many.
  const int64_t strides = slide.taps / slide.stride;
  if (slide.places <= std::max<int64_t>(strides / slide.stride, 1)) {
    // It is no more work for each element to ask every window.
    const Tensor tap = counting_along(dim, length) + Literal(slide.padding) -
                       counting_along(dim - 1, slide.places) * Literal(slide.stride);
    return select(is_below(tap, slide.taps) & ~is_below(tap, 0), g.unsqueeze(dim), Literal(0))
        .sum(dim - 1);
  }

  // The elements of one stride share their windows, except for one that ends among them.
  const int64_t rows = (slide.padding + length + slide.stride - 1) / slide.stride;
  const auto reaching = [&](int64_t count, int64_t back) {
    return window_sums({.dim = dim, .taps = count, .places = rows, .padding = back}, g)
        .unsqueeze(dim);
  };
  Tensor sums = strides > 0 ? reaching(strides, strides - 1) : Tensor();
  if (const int64_t rest = slide.taps % slide.stride; rest > 0) {
    const Tensor ending =
        select(is_below(counting_along(dim, slide.stride), rest), reaching(1, strides), Literal(0));
    sums = sums.defined() ? sums + ending : ending;
  }
  Dims sizes = sums.sizes();
  sizes[sizes.size() + dim] = slide.stride;
  return sums.expand(sizes).flatten(dim - 1, dim).narrow(dim, slide.padding, length);
}

Tensor window_sums(const Slide& slide, const Tensor& x) {
  Tensor sums = slide.windows(x, 0).sum(slide.dim);
  if (lazy::tracks(x)) {
    lazy::attach(sums, {x}, [slide, length = x.size(slide.dim)](const Tensor& g, size_t) {
      return covering_sums(slide, g, length);
    });
  }
  return sums;
}

Tensor window_sums(const Pooling& pooling, Tensor x) {
  if (pooling.tap_count() > kMostTapsAdded) {
    for (const Slide& slide : pooling.slides()) x = window_sums(slide, x);
    return x;
  }
  const std::vector<Tensor> taps = pooling.taps(x, 0);
  return std::accumulate(taps.begin() + 1, taps.end(), taps[0].clone());
}

// Of equal elements the first in row-major order is chosen, and of NaNs the last.

std::tuple<Tensor, Tensor> greatest_by_taps(const Pooling& pooling, const Tensor& x,
                                            const Tensor& places) {
  const std::vector<Tensor> taps = pooling.taps(x, kLeast);
  const std::vector<Tensor> indices = pooling.taps(places, -1);
  Tensor best = taps[0];
  Tensor index = indices[0].expand(best.sizes());
  for (size_t i = 1; i < taps.size(); ++i) {
    // The padding has the index -1, and gives way even to an element of minus infinity.
    const Tensor wins = (best < taps[i]) | taps[i].isnan() | (index < 0);
    best = where(wins, taps[i], best);
    index = where(wins, indices[i], index);
  }
  return {best, index};
}

std::tuple<Tensor, Tensor> greatest_by_axes(const Pooling& pooling, Tensor best, Tensor index) {
  const int64_t last = index.numel() - 1;
  for (const Slide& slide : pooling.slides()) {
    const Tensor taps = slide.windows(best, kLeast);
    const Tensor indices = slide.windows(index, last);
    best = taps.amax(slide.dim);
    // The complement puts the NaNs first, in reverse order.
    const Tensor of_best = select(taps == best.unsqueeze(slide.dim), indices, Literal(last));
    index = where(taps.isnan(), ~indices, of_best).amin(slide.dim);
    index = maximum(index, ~index);
  }
  return {best, index};
}

}  // namespace

namespace lazy {

std::tuple<Tensor, Tensor> max_pool_with_indices(const Pooling& pooling, const Tensor& x) {
  const Dims image = spatial(x.sizes());
  const Tensor places = counting(x, image).to(graph::numel(image) > INT32_MAX ? kInt64 : kInt32);
  const auto [best, index] = pooling.tap_count() <= kMostTapsCompared
                                 ? greatest_by_taps(pooling, x, places)
                                 : greatest_by_axes(pooling, x, places);
  return {best, index.to(kInt64)};
}

// A scatter takes the windows of an image one after another. For a small window, each element can
// instead ask those that cover it whether they chose it, and then all of them run at once.
Tensor max_pool_gradient(const Pooling& pooling, const Tensor& g, const Dims& sizes,
                         const Tensor& indices) {
  const Dims image = spatial(sizes);
  Tensor result = filled(g, sizes, 0);
  if (pooling.tap_count() > kMostTapsCompared || graph::numel(image) > INT32_MAX) {
    const TrustedIndices of_the_forward_pass;
    return result.flatten(2).scatter_add(2, indices.flatten(2), g.flatten(2)).view(sizes);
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

  for (const Pooling::Phase& phase : phases) {
    const auto in_phase = [&](Tensor all) {
      for (size_t axis = 0; axis < image.size(); ++axis)
        all = all.slice(dim_of(axis), phase.start[axis], image[axis], stride[axis]);
      return all;
    };
    const Tensor here = in_phase(counting(g, image)).to(kInt32);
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
  return window_sums(pooling, x) / Literal(divisor);
}

Tensor average_pool(const Pooling& pooling, const Tensor& x, Padding padding) {
  // Pooling an image of ones counts the elements of each window.
  Dims counted = x.sizes();
  counted[0] = counted[1] = 1;
  for (size_t axis = 2; padding == Padding::Counted && axis < counted.size(); ++axis)
    counted[axis] += 2 * pooling.padding()[axis - 2];
  return window_sums(pooling, x) /
         window_sums(padding == Padding::Counted ? pooling.over_padded() : pooling,
                     filled(x, counted, 1));
}

}  // namespace lazy

Tensor max_pool(const Tensor& x, const Dims& window, const PoolOptions& options) {
  return lazy::observed("max_pool", {x}, [&] {
    const lazy::Pooling pooling("max_pool", x, window, options.stride, options.padding);
    const auto [best, indices] = lazy::max_pool_with_indices(pooling, x.detach());
    Tensor result = best.clone();
    if (lazy::tracks(x)) {
      lazy::attach(
          result, {x},
          [pooling, sizes = x.sizes(), chosen = lazy::Saved(indices)](const Tensor& g, size_t) {
            return lazy::max_pool_gradient(pooling, g, sizes, chosen.get("max_pool"));
          });
    }
    return result;
  });
}

Tensor avg_pool(const Tensor& x, const Dims& window, const PoolOptions& options) {
  return lazy::in_full_precision("avg_pool", {x}, [&](const Tensor& input) {
    const lazy::Pooling pooling("avg_pool", input, window, options.stride, options.padding);
    return lazy::average_pool(pooling, input, pooling.tap_count());
  });
}

}  // namespace tarry
