// Reductions that are composed from sums and extremes.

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
using lazy::count_of;
using lazy::impl;
using lazy::Literal;

/// The first of the elements that go into each result, or zero where that is not finite.
Tensor first_along(const Tensor& x, const lazy::AxisSet& axes) {
  Tensor first = x.detach();
  for (int64_t axis = 0; axis < x.dim(); ++axis) {
    if (axes[axis]) first = first.slice(axis, 0, 1);
  }
  return lazy::select(first.isfinite(), first, Literal(0));
}

}  // namespace

int64_t lazy::count_of(std::string_view caller, const Tensor& x, const Dims& dims) {
  const Dims& sizes = impl(x, caller).layout.sizes;
  const AxisSet axes = reduced_axes(caller, dims, sizes.size());
  int64_t count = 1;
  for (size_t axis = 0; axis < sizes.size(); ++axis) count *= axes[axis] ? sizes[axis] : 1;
  return count;
}

// Subtracting the mean first keeps the digits that the mean of the squares would lose. Float64 has
// nothing wider to take that mean in, so it is measured from one of its own elements, and equal
// elements then have no variance at all.
lazy::Moments lazy::moments(std::string_view caller, const Tensor& x, const Dims& dims,
                            double correction, bool keepdim) {
  graph::check_domain(caller, Op::Div, impl(x, caller).dtype());
  const double freedom = std::max(static_cast<double>(count_of(caller, x, dims)) - correction, 0.0);
  const Tensor origin = x.dtype() == kFloat64 && x.numel() > 0
                            ? first_along(x, reduced_axes(caller, dims, x.dim()))
                            : Tensor();
  const Tensor values = origin.defined() ? x - origin : x.to(kFloat64);
  const Tensor mean = values.mean(dims, /*keepdim=*/true);
  return {(values - mean).square().sum(dims, keepdim) / Literal(freedom),
          origin.defined() ? mean + origin : mean};
}

Tensor Tensor::var(const Dims& dims, bool unbiased, bool keepdim) const {
  return lazy::observed("var", {*this}, [&] {
    return lazy::moments("var", *this, dims, unbiased ? 1 : 0, keepdim).variance.to(dtype());
  });
}

Tensor Tensor::std(const Dims& dims, bool unbiased, bool keepdim) const {
  return lazy::observed("std", {*this}, [&] {
    // Where all values are equal the root has no derivative, and PyTorch takes zero.
    const Tensor squared = lazy::moments("std", *this, dims, unbiased ? 1 : 0, keepdim).variance;
    const Tensor is_flat = compare("std", Op::Eq, squared, Literal(0));
    return lazy::select(is_flat, Literal(0), lazy::select(is_flat, Literal(1), squared).sqrt())
        .to(dtype());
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

}  // namespace tarry
