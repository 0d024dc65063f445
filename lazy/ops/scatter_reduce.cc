#include "lazy/ops/scatter_reduce.h"

#include "lazy/ops/arithmetic.h"
#include "lazy/ops/indexing.h"
#include "tarry/functions.h"

namespace tarry::lazy {
namespace {

using graph::Op;
using graph::Scan;

constexpr std::string_view kName = "scatter_reduce";

/// An index that is the same for every column, as a graph network's is, need be sorted and counted
/// only once. Returns one line of it, and the sizes of the base that go with that.
std::pair<Tensor, Dims> without_repeats(Tensor index, Dims base, int64_t axis) {
  for (int64_t other = 0; other < index.dim() && index.dim() == std::ssize(base); ++other) {
    if (other == axis || impl(index).layout.strides[other] != 0 || index.size(other) != base[other])
      continue;
    index = index.slice(other, 0, 1);
    base[other] = 1;
  }
  return {index, base};
}

Tensor counts_of(const Dims& base, int64_t axis, const Tensor& index) {
  const auto filled = [&](int64_t number, const Dims& sizes) {
    return record::fill(kName, impl(index).session(), Literal(number),
                        {.dtype = kInt64, .sizes = sizes});
  };
  return filled(0, base).scatter_add(axis, index, filled(1, index.sizes()));
}

/// Sorted by their places, the values for each are a run. A scan folds each run, and of the results
/// that are written to one place, the last stays.
Tensor folded(const Tensor& base, Scan form, const Tensor& index, const Tensor& values) {
  const int64_t axis = form.axis;
  const auto [places, order] = index.sort(axis);
  const Tensor previous = cat({places.slice(axis, 0, 1), places.slice(axis, 0, -1)}, axis);
  const Dims& sizes = values.sizes();
  const Tensor folds = record::scan(kName, form, values.gather(axis, order.expand(sizes)),
                                    (places != previous).expand(sizes));
  return base.scatter(axis, places.expand(sizes), folds.to(base.dtype()));
}

}  // namespace

Tensor scatter_reduce(const Tensor& base, int64_t dim, const Tensor& index, const Tensor& values,
                      ScatterReduction reduction, bool includes_base) {
  const auto axis = static_cast<int64_t>(graph::resolve_real_axis(kName, dim, base.dim()));
  const auto [lines, counted] = without_repeats(index, base.sizes(), axis);
  const Tensor places =
      checked_indices({kName}, lines, base.size(axis), {.raises_index_error = false});
  const TrustedIndices checked_above;
  const Tensor counts = counts_of(counted, axis, places);
  const Tensor is_reached = counts > 0;

  if (reduction == ScatterReduction::Sum || reduction == ScatterReduction::Mean) {
    const Tensor start = includes_base ? base : select(is_reached, Literal(0), base);
    Tensor sums = start.scatter_add(axis, places.expand(index.sizes()), values);
    if (reduction == ScatterReduction::Sum) return sums;
    const Tensor terms = includes_base ? counts + 1 : counts.clamp_min(1);
    return (graph::is_float(base.dtype()) ? sums / terms : floor_divide(sums, terms))
        .to(base.dtype());
  }

  const auto [combiner, op] = reduction == ScatterReduction::Prod ? std::pair(Scan::kProd, Op::Mul)
                              : reduction == ScatterReduction::Max
                                  ? std::pair(Scan::kMax, Op::Maximum)
                                  : std::pair(Scan::kMin, Op::Minimum);
  // The product of the values may leave the dtype's range, though its product with the base does
  // not.
  const Dtype dtype = op == Op::Mul && graph::is_float(base.dtype()) ? kFloat64 : base.dtype();
  const Tensor wide = base.to(dtype);
  Tensor result = folded(wide, {.combiner = combiner, .axis = axis}, places, values.to(dtype));
  if (includes_base)
    result = where(is_reached, record::map(kName, op, dtype, {wide, result}), wide);
  return result.to(base.dtype());
}

}  // namespace tarry::lazy
