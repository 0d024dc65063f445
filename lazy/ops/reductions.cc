#include "lazy/autograd/node.h"
#include "lazy/ops/arithmetic.h"
#include "lazy/ops/precision.h"
#include "lazy/ops/scans.h"
#include "lazy/recording/axes.h"
#include "lazy/recording/data_checks.h"

namespace tarry {
namespace {

using graph::Op;
using lazy::impl;
using lazy::Literal;
namespace record = lazy::record;

/// A reduction's axes, resolved against its operand.
struct Reduced {
  Reduced(std::string_view caller, const Tensor& x, const Dims& dims, bool keepdim)
      : from(impl(x, caller).layout.sizes), axes(lazy::reduced_axes(caller, dims, from.size())) {
    for (size_t axis = 0; axis < from.size(); ++axis) {
      if (axes[axis]) count *= from[axis];
      kept.push_back(axes[axis] ? 1 : from[axis]);
      if (keepdim || !axes[axis]) result.push_back(kept.back());
    }
  }

  Dims from;
  lazy::AxisSet axes;
  /// The result's sizes with the axes kept, and as asked for.
  Dims kept;
  Dims result;
  int64_t count = 1;
};

/// The primitive takes one run of adjacent axes, so this takes the runs from the inside out.
Tensor reduce(std::string_view caller, Op op, Tensor x, const Reduced& reduced) {
  const graph::Type type{.dtype = x.dtype(), .sizes = reduced.result};
  if (reduced.count == 0) {
    if (op != Op::Sum && op != Op::Prod)
      fail("{}: cannot reduce an empty axis of {}", caller, reduced.from);
    return record::fill(caller, impl(x).session(), Literal(op == Op::Prod ? 1 : 0), type);
  }
  if (reduced.from.empty()) return record::copy(caller, x, type);

  Dims sizes = reduced.from;
  lazy::for_each_run(reduced.axes, sizes.size(), [&](size_t first, size_t last) {
    std::fill(sizes.begin() + first, sizes.begin() + last, 1);
    const bool done = (reduced.axes << (Dims::kMaxRank - first)).none();
    x = record::reduce(caller, op, x, first, last, done ? reduced.result : sizes);
  });
  return x;
}

/// The primitive multiplies in any order, which for floats could overflow on the way.
Tensor product(const Tensor& x, const Reduced& reduced) {
  if (!graph::is_float(x.dtype())) return reduce("prod", Op::Prod, x.to(kInt64), reduced);
  if (reduced.count <= 2) return reduce("prod", Op::Prod, x, reduced);
  Dims reduced_last;
  for (const bool is_reduced : {false, true}) {
    for (size_t axis = 0; axis < reduced.from.size(); ++axis) {
      if (reduced.axes[axis] == is_reduced) reduced_last.push_back(static_cast<int64_t>(axis));
    }
  }
  Tensor rows =
      x.detach().permute(reduced_last).reshape({graph::numel(reduced.result), reduced.count});
  // Four float32s cannot overflow or underflow float64, so the scan can take them as one.
  constexpr int64_t kFew = 4;
  if (x.dtype() != kFloat64 && reduced.count % kFew == 0) {
    rows = rows.to(kFloat64).reshape({rows.size(0), kFew, reduced.count / kFew});
    rows = reduce("prod", Op::Prod, rows, Reduced("prod", rows, 1, /*keepdim=*/false));
  }
  const Tensor products = lazy::running_products(rows, 1).select(1, -1);
  return products.reshape(reduced.result).to(x.dtype()).clone();
}

/// Ties share the gradient equally.
Tensor extreme(std::string_view caller, Op op, const Tensor& x, const Dims& dims, bool keepdim) {
  return lazy::observed(caller, {x}, [&] {
    const Reduced reduced(caller, x, dims, keepdim);
    Tensor result = reduce(caller, op, x, reduced);
    if (!lazy::tracks(x)) return result;
    lazy::attach(
        result, {x},
        [caller, dims, kept = reduced.kept, input = lazy::Saved(x), output = lazy::Saved(result)](
            const Tensor& g, size_t) {
          const Tensor ties =
              (input.get(caller) == output.get(caller).view(kept)).to(lazy::widened(g).dtype());
          return lazy::widened(g).reshape(kept) / ties.sum(dims, /*keepdim=*/true) * ties;
        });
    return result;
  });
}

/// For each element, the product of the others. It divides by no zero.
Tensor product_of_others(const Tensor& x, const Dims& dims) {
  const auto among_others = [&](const Tensor& terms) {
    return terms.sum(dims, /*keepdim=*/true) - terms;
  };
  const Tensor is_zero = compare("prod", Op::Eq, x, Literal(0));
  const Tensor factors = lazy::select(is_zero, Literal(1), x);
  const Tensor zeros = among_others(is_zero.to(kInt64));
  // A lone zero is kept as a value, because a second derivative goes through it.
  const Tensor lone_zero =
      lazy::select(compare("prod", Op::Eq, zeros, Literal(1)),
                   among_others(lazy::select(is_zero, x, Literal(0))), Literal(0));
  return factors.prod(dims, /*keepdim=*/true) / factors *
         lazy::select(compare("prod", Op::Eq, zeros, Literal(0)), Literal(1), lone_zero);
}

/// The first position of the extreme, or of a NaN.
Tensor position_of(std::string_view caller, Op op, const Tensor& input, int64_t dim, bool keepdim) {
  return lazy::observed(caller, {input}, [&] {
    const Tensor x = lazy::untracked(input, caller);
    const Tensor best = extreme(caller, op, x, dim, /*keepdim=*/true);
    const Reduced reduced(caller, x, dim, keepdim);
    Dims line = reduced.from;
    for (size_t axis = 0; axis < line.size(); ++axis) {
      if (!reduced.axes[axis]) line[axis] = 1;
    }
    const Tensor is_nan = lazy::compare(caller, Op::Ne, x, x);
    const Tensor positions = lazy::select(
        (x == best) + is_nan, record::iota(impl(x).session(), line), Literal(reduced.count));
    return lazy::with_bounds(reduce(caller, Op::Min, positions, reduced), {0, reduced.count - 1});
  });
}

/// The whole gradient goes to the element at each position, ties or not.
std::tuple<Tensor, Tensor> picked(const Tensor& x, const Tensor& positions, int64_t dim,
                                  bool keepdim) {
  const Tensor values = x.dim() == 0 ? x.clone() : x.gather(dim, positions);
  if (keepdim) return {values, positions};
  return {lazy::own_result(values.squeeze(dim)), positions.squeeze(dim)};
}

}  // namespace

Tensor Tensor::sum(const Dims& dims, bool keepdim) const {
  const Reduced reduced("sum", *this, dims, keepdim);
  return lazy::in_full_precision("sum", {lazy::cast_up(*this)}, [&](const Tensor& x) {
    Tensor result = reduce("sum", Op::Sum, graph::is_float(dtype()) ? x : x.to(kInt64), reduced);
    if (!lazy::tracks(x)) return result;
    lazy::attach(result, {x}, [kept = reduced.kept, from = reduced.from](const Tensor& g, size_t) {
      return g.reshape(kept).expand(from);
    });
    return result;
  });
}

Tensor Tensor::prod(const Dims& dims, bool keepdim) const {
  const Reduced reduced("prod", *this, dims, keepdim);
  return lazy::in_full_precision("prod", {lazy::cast_up(*this)}, [&](const Tensor& x) {
    Tensor result = product(x, reduced);
    if (!lazy::tracks(x)) return result;
    lazy::attach(
        result, {x}, [dims, kept = reduced.kept, input = lazy::Saved(x)](const Tensor& g, size_t) {
          return g.reshape(kept) * product_of_others(lazy::as_input(0, input.get("prod")), dims);
        });
    return result;
  });
}

Tensor Tensor::mean(const Dims& dims, bool keepdim) const {
  const Reduced reduced("mean", *this, dims, keepdim);
  graph::check_domain("mean", Op::Div, dtype());
  return lazy::in_full_precision("mean", {*this}, [&](const Tensor& x) {
    return x.sum(dims, keepdim) / Literal(reduced.count);
  });
}

Tensor Tensor::amax(const Dims& dims, bool keepdim) const {
  return extreme("amax", Op::Max, *this, dims, keepdim);
}

Tensor Tensor::amin(const Dims& dims, bool keepdim) const {
  return extreme("amin", Op::Min, *this, dims, keepdim);
}

Tensor Tensor::argmax(int64_t dim, bool keepdim) const {
  graph::check_domain("argmax", Op::Abs, impl(*this, "argmax").dtype());
  return position_of("argmax", Op::Max, *this, dim, keepdim);
}

Tensor Tensor::argmin(int64_t dim, bool keepdim) const {
  graph::check_domain("argmin", Op::Abs, impl(*this, "argmin").dtype());
  return position_of("argmin", Op::Min, *this, dim, keepdim);
}

std::tuple<Tensor, Tensor> Tensor::max(int64_t dim, bool keepdim) const {
  return lazy::observed("max", {*this}, [&] {
    return picked(*this, position_of("max", Op::Max, *this, dim, true), dim, keepdim);
  });
}

std::tuple<Tensor, Tensor> Tensor::min(int64_t dim, bool keepdim) const {
  return lazy::observed("min", {*this}, [&] {
    return picked(*this, position_of("min", Op::Min, *this, dim, true), dim, keepdim);
  });
}

}  // namespace tarry
