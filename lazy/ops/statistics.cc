// Reductions and scans that are composed from sums and extremes.

#include "lazy/ops/statistics.h"

#include <algorithm>

#include "lazy/autograd/node.h"
#include "lazy/ops/arithmetic.h"
#include "lazy/ops/precision.h"
#include "lazy/recording/axes.h"
#include "tarry/functions.h"

namespace tarry {
namespace {

using graph::Op;
using lazy::impl;
using lazy::Literal;

/// How many elements go into each result.
int64_t count_of(std::string_view caller, const Tensor& x, const Dims& dims) {
  const Dims& sizes = impl(x, caller).layout.sizes;
  const lazy::AxisSet axes = lazy::reduced_axes(caller, dims, sizes.size());
  int64_t count = 1;
  for (size_t axis = 0; axis < sizes.size(); ++axis) count *= axes[axis] ? sizes[axis] : 1;
  return count;
}

/// Each round doubles how far back the sums reach, so a length of n takes log2(n) kernels.
Tensor running_sums(Tensor x, int64_t dim) {
  const int64_t length = x.dim() == 0 ? 1 : x.size(dim);
  if (length <= 1) return x.clone();
  for (int64_t reach = 1; reach < length; reach *= 2) {
    x = cat({x.slice(dim, 0, reach), x.slice(dim, reach) + x.slice(dim, 0, length - reach)}, dim);
  }
  return x;
}

}  // namespace

// Subtracting the mean first keeps the digits that the mean of the squares would lose.
lazy::Moments lazy::moments(std::string_view caller, const Tensor& x, const Dims& dims,
                            double correction, bool keepdim) {
  graph::check_domain(caller, Op::Div, x.dtype());
  const double freedom = std::max(static_cast<double>(count_of(caller, x, dims)) - correction, 0.0);
  const Tensor mean = x.mean(dims, /*keepdim=*/true);
  return {(x - mean).square().sum(dims, keepdim) / Literal(freedom), mean};
}

Tensor Tensor::var(const Dims& dims, bool unbiased, bool keepdim) const {
  return lazy::in_full_precision("var", {*this}, [&](const Tensor& x) {
    return lazy::moments("var", x, dims, unbiased ? 1 : 0, keepdim).variance;
  });
}

Tensor Tensor::std(const Dims& dims, bool unbiased, bool keepdim) const {
  return lazy::in_full_precision("std", {*this}, [&](const Tensor& x) {
    // Where all values are equal the root has no derivative, and PyTorch takes zero.
    const Tensor squared = lazy::moments("std", x, dims, unbiased ? 1 : 0, keepdim).variance;
    const Tensor is_flat = compare("std", Op::Eq, squared, Literal(0));
    return lazy::select(is_flat, Literal(0), lazy::select(is_flat, Literal(1), squared).sqrt());
  });
}

Tensor Tensor::logsumexp(const Dims& dims, bool keepdim) const {
  const bool is_empty = count_of("logsumexp", *this, dims) == 0;
  return lazy::in_full_precision("logsumexp", {to(lazy::floating(dtype()))}, [&](const Tensor& x) {
    if (is_empty) return x.sum(dims, keepdim).log();
    const Tensor largest = x.detach().amax(dims, /*keepdim=*/true);
    const Tensor shift = lazy::select(largest.isinf(), Literal(0), largest);
    const Tensor total = (x - shift).exp().sum(dims, keepdim);
    return total.log() + shift.view(total.sizes());
  });
}

Tensor Tensor::any(const Dims& dims, bool keepdim) const {
  return lazy::observed("any", {*this}, [&] {
    const Tensor truths = lazy::compare("any", Op::Ne, *this, Literal(0));
    return count_of("any", *this, dims) == 0 ? truths.sum(dims, keepdim).to(kBool)
                                             : truths.amax(dims, keepdim);
  });
}

Tensor Tensor::all(const Dims& dims, bool keepdim) const {
  return lazy::observed("all", {*this}, [&] {
    lazy::resolve_axes("all", dims, impl(*this, "all").layout.rank());
    return logical_not().any(dims, keepdim).logical_not();
  });
}

Tensor Tensor::cumsum(int64_t dim) const {
  return lazy::observed("cumsum", {*this}, [&] {
    graph::resolve_axis("cumsum", dim, impl(*this, "cumsum").layout.rank());
    const Tensor input = lazy::cast_up(*this);
    const Tensor terms =
        lazy::untracked(input, "cumsum").to(graph::is_float(dtype()) ? input.dtype() : kInt64);
    Tensor sums = lazy::in_full_precision("cumsum", {terms},
                                          [dim](const Tensor& x) { return running_sums(x, dim); });
    if (lazy::tracks(*this)) {
      lazy::attach(sums, {*this},
                   [dim](const Tensor& g, size_t) { return g.flip(dim).cumsum(dim).flip(dim); });
    }
    return sums;
  });
}

}  // namespace tarry
