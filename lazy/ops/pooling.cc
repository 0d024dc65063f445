// A *tap* is one position in the window. What it meets, over all places of the window, is a strided
// slice of the padded image. Pooling reduces over the taps.

#include "lazy/autograd/node.h"
#include "lazy/convolution.h"
#include "lazy/functions.h"
#include "lazy/ops/arithmetic.h"
#include "lazy/ops/precision.h"
#include "lazy/ops/windows.h"

namespace tarry {
namespace {

using lazy::per_axis;

/// Up to this many taps are combined one by one, in one kernel and with no copy of them all.
constexpr size_t kMaxUnrolled = 16;

/// In row-major order.
std::vector<Tensor> taps_of(std::string_view caller, const Tensor& x, const Dims& size,
                            const PoolOptions& options, Scalar outside) {
  const size_t rank = lazy::spatial_rank(caller, x);
  const Dims window = per_axis(caller, "window", size, rank, 1);
  const Dims stride =
      per_axis(caller, "stride", options.stride.empty() ? size : options.stride, rank, 1);
  const Dims padding = per_axis(caller, "padding", options.padding, rank, 0);
  std::vector<int64_t> amounts;
  for (size_t axis = rank; axis-- > 0;) {
    if (2 * padding[axis] > window[axis])
      fail("{}: the padding {} is over half of the window {}", caller, padding, window);
    if (x.sizes()[axis + 2] + 2 * padding[axis] < window[axis])
      fail("{}: a window of {} does not fit in {} with the padding {}", caller, window, x.sizes(),
           padding);
    amounts.insert(amounts.end(), 2, padding[axis]);
  }

  std::vector<Tensor> slices = {pad(x, amounts, outside)};
  for (size_t axis = 0; axis < rank; ++axis) {
    const auto dim = static_cast<int64_t>(axis) + 2;
    std::vector<Tensor> finer;
    for (const Tensor& slice : slices) {
      for (int64_t first = 0; first < window[axis]; ++first)
        finer.push_back(
            slice.slice(dim, first, first + slice.size(dim) - window[axis] + 1, stride[axis]));
    }
    slices = std::move(finer);
  }
  return slices;
}

}  // namespace

Tensor max_pool(const Tensor& x, const Dims& window, const PoolOptions& options) {
  return lazy::observed("max_pool", {x}, [&] {
    const std::vector<Tensor> taps =
        taps_of("max_pool", x, window, options, -std::numeric_limits<double>::infinity());
    if (taps.size() > kMaxUnrolled) return std::get<0>(stack(taps, 2).max(2));
    Tensor best = taps[0].clone();
    for (const Tensor& tap : std::span(taps).subspan(1))
      best = where((best < tap) | tap.isnan(), tap, best);
    return best;
  });
}

Tensor avg_pool(const Tensor& x, const Dims& window, const PoolOptions& options) {
  return lazy::in_full_precision("avg_pool", {x}, [&](const Tensor& input) {
    const std::vector<Tensor> taps = taps_of("avg_pool", input, window, options, 0);
    if (taps.size() > kMaxUnrolled) return stack(taps, 2).mean(2);
    Tensor total = taps[0];
    for (const Tensor& tap : std::span(taps).subspan(1)) total = total + tap;
    return total / lazy::Literal(taps.size());
  });
}

}  // namespace tarry
