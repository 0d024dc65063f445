#include "lazy/autograd/node.h"
#include "lazy/ops/arithmetic.h"
#include "lazy/ops/indexing.h"

namespace tarry {
namespace {

using lazy::impl;

/// The first `count` in order, or without one all of them.
std::tuple<Tensor, Tensor> sorted(std::string_view caller, const Tensor& input, int64_t dim,
                                  bool descending, std::optional<int64_t> count = {}) {
  return lazy::observed(caller, {input}, [&]() -> std::tuple<Tensor, Tensor> {
    const size_t axis = graph::resolve_axis(caller, dim, impl(input, caller).layout.rank());
    const Tensor x = input.dim() == 0 ? input.unsqueeze(0) : input;
    const int64_t kept = count.value_or(x.size(dim));
    if (kept < 0 || kept > x.size(dim))
      fail("{}: axis {} of {} does not have {} elements", caller, dim, input.sizes(), kept);
    const Tensor order = lazy::record::sort(
        caller, {.axis = static_cast<int64_t>(axis), .descending = descending}, x, kept);
    const Tensor values = lazy::gather_along(caller, x, order, axis);
    if (input.dim() > 0) return {values, order};
    return {lazy::own_result(values.squeeze(0)), order.squeeze(0)};
  });
}

}  // namespace

std::tuple<Tensor, Tensor> Tensor::sort(int64_t dim, bool descending) const {
  return sorted("sort", *this, dim, descending);
}

std::tuple<Tensor, Tensor> Tensor::topk(int64_t k, int64_t dim, bool largest) const {
  graph::check_domain("topk", graph::Op::Abs, impl(*this, "topk").dtype());
  return sorted("topk", *this, dim, largest, k);
}

Tensor Tensor::argsort(int64_t dim, bool descending) const {
  return std::get<1>(sorted("argsort", *this, dim, descending));
}

}  // namespace tarry
