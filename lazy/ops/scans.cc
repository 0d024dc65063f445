#include "lazy/ops/scans.h"

#include "lazy/autograd/node.h"
#include "lazy/ops/arithmetic.h"
#include "lazy/ops/indexing.h"
#include "lazy/ops/precision.h"

namespace tarry {
namespace lazy {
namespace {

using graph::Scan;

Tensor scan(std::string_view caller, Scan::Combiner combiner, const Tensor& x, int64_t dim) {
  const size_t axis = graph::resolve_axis(caller, dim, impl(x, caller).layout.rank());
  const Scan form{.combiner = combiner, .axis = static_cast<int64_t>(axis)};
  if (x.dim() > 0) return record::scan(caller, form, x);
  return own_result(record::scan(caller, form, x.unsqueeze(0)).squeeze(0));
}

}  // namespace

Tensor running_products(const Tensor& x, int64_t dim) {
  return scan("cumprod", Scan::kProd, x, dim);
}

Tensor running_log_sum_exps(const Tensor& x, int64_t dim) {
  return scan("logcumsumexp", Scan::kLogSumExp, x, dim);
}

std::tuple<Tensor, Tensor> running_extremes(const Tensor& x, int64_t dim, bool greatest) {
  const std::string_view caller = greatest ? "cummax" : "cummin";
  const size_t axis = graph::resolve_axis(caller, dim, impl(x, caller).layout.rank());
  const Tensor line = x.dim() > 0 ? x.detach() : x.detach().unsqueeze(0);
  const Tensor extremes = scan(caller, greatest ? Scan::kMax : Scan::kMin, line, dim);
  const Tensor positions =
      spread(caller, record::iota(impl(x).session(), line.size(dim)), line.sizes(), axis);
  const Tensor places = scan(caller, Scan::kMax,
                             select((line == extremes) | line.isnan(), positions, Literal(0)), dim);
  // The two zeros are equal, so only its place says which of them an extreme is.
  return {record::gather(caller, line, places, axis).view(x.sizes()), places.view(x.sizes())};
}

}  // namespace lazy

Tensor Tensor::cumsum(int64_t dim) const {
  return lazy::observed("cumsum", {*this}, [&] {
    const Tensor terms = lazy::untracked(lazy::cast_up(*this), "cumsum");
    Tensor sums = lazy::scan("cumsum", graph::Scan::kSum, terms, dim);
    if (lazy::tracks(*this)) {
      lazy::attach(sums, {*this},
                   [dim](const Tensor& g, size_t) { return g.flip(dim).cumsum(dim).flip(dim); });
    }
    return sums;
  });
}

}  // namespace tarry
