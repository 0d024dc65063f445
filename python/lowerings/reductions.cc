#include <cmath>

#include "lazy/ops/scans.h"
#include "lazy/ops/statistics.h"
#include "python/lowerings/lowering.h"

namespace tarry::python {
namespace {

using MaybeDtype = std::optional<Dtype>;

Tensor in(const Tensor& x, MaybeDtype dtype) { return dtype ? x.to(*dtype) : x; }

template <Tensor (Tensor::*op)(const Dims&, bool) const>
Tensor over(const Tensor& x, const Dims& dims, bool keepdim, MaybeDtype dtype) {
  return in((in(x, dtype).*op)(dims, keepdim), dtype);
}

template <Tensor (Tensor::*op)(const Dims&, bool) const>
Tensor over_all(const Tensor& x, MaybeDtype dtype) {
  return over<op>(x, {}, false, dtype);
}

/// For `any` and `all`, an empty list of axes reduces no axis, and a missing list reduces every
/// one.
template <Tensor (Tensor::*op)(const Dims&, bool) const>
Tensor truth_over(const Tensor& x, const std::optional<Dims>& dims, bool keepdim) {
  const Tensor truths = dims && dims->empty() ? x != 0 : (x.*op)(dims.value_or(Dims()), keepdim);
  return truths.to(x.dtype() == kUInt8 ? kUInt8 : kBool);
}

template <Tensor (Tensor::*op)(int64_t, bool) const>
Tensor position(const Tensor& x, std::optional<int64_t> dim, bool keepdim) {
  require(x.dtype() != kBool);
  if (dim) return (x.*op)(*dim, keepdim);
  return (x.flatten().*op)(0, false).view(std::vector<int64_t>(keepdim ? x.dim() : 0, 1));
}

Tensor running_sums(const Tensor& x, int64_t dim) { return x.cumsum(dim); }

template <Tensor (*op)(const Tensor&, int64_t)>
Tensor scan(const Tensor& x, int64_t dim, MaybeDtype dtype) {
  require(dtype != kBool);
  return in(op(in(x, dtype), dim), dtype);
}

template <Tensor (*op)(const Tensor&, int64_t)>
Tensor scan_in_place(const Tensor& x, int64_t dim, MaybeDtype dtype) {
  require(dtype.value_or(x.dtype()) == x.dtype());
  return scan<op>(x, dim, x.dtype());
}

template <bool root>
std::tuple<Tensor, Tensor> spread_and_mean(const Tensor& input, const Dims& dims,
                                           std::optional<double> correction, bool keepdim) {
  const auto [variance, mean] = lazy::moments("var", input, dims, correction.value_or(1), keepdim);
  return {(root ? variance.sqrt() : variance).to(input.dtype()),
          mean.view(variance.sizes()).to(input.dtype())};
}

template <bool root>
Tensor spread(const Tensor& x, const Dims& dims, std::optional<double> correction, bool keepdim) {
  return std::get<0>(spread_and_mean<root>(x, dims, correction, keepdim));
}

Tensor norm(const Tensor& input, std::optional<double> given_order, const Dims& dims, bool keepdim,
            MaybeDtype dtype) {
  const double order = given_order.value_or(2);
  require(graph::is_float(input.dtype()) &&
          (!dtype || graph::promote(*dtype, input.dtype()) == *dtype));
  return lazy::in_full_precision("norm", {in(input, dtype)}, [&](const Tensor& x) {
    if (order == 0) return (x != 0).to(x.dtype()).sum(dims, keepdim);
    // A lone element is its own norm, even where its power would overflow.
    if (order == 1 || lazy::count_of("norm", x, dims) == 1) return x.abs().sum(dims, keepdim);
    if (order == 2) return x.square().sum(dims, keepdim).sqrt();
    if (std::isinf(order))
      return order > 0 ? x.abs().amax(dims, keepdim) : x.abs().amin(dims, keepdim);
    require(order > 0 || x.numel() > 0);
    return x.abs().pow(order).sum(dims, keepdim).pow(1 / order);
  });
}

/// Text generation asks this of a few special tokens at each step. Many are sorted, in Python.
Tensor is_among(const Tensor& x, const Tensor& candidates, Unused, bool invert) {
  constexpr int64_t kMostCandidates = 16;
  require(candidates.numel() <= kMostCandidates && x.dim() < int64_t{Dims::kMaxRank} &&
          x.dtype() == candidates.dtype() && x.dtype() != kBool);
  const Tensor found = (x.unsqueeze(-1) == candidates.flatten()).any(-1);
  return invert ? ~found : found;
}

}  // namespace

Lowerings reduction_lowerings() {
  return {
      {"sum", over_all<&Tensor::sum>},
      {"sum.dim_IntList", over<&Tensor::sum>},
      {"mean", over_all<&Tensor::mean>},
      {"mean.dim", over<&Tensor::mean>},
      {"prod", over_all<&Tensor::prod>},
      {"prod.dim_int", over<&Tensor::prod>},
      {"max amax", over<&Tensor::amax>},
      {"min amin", over<&Tensor::amin>},
      {"logsumexp", over<&Tensor::logsumexp>},
      {"any any.dim any.dims _is_any_true", truth_over<&Tensor::any>},
      {"all all.dim all.dims _is_all_true", truth_over<&Tensor::all>},
      {"isin.Tensor_Tensor", is_among},
      {"argmax", position<&Tensor::argmax>},
      {"argmin", position<&Tensor::argmin>},
      {"max.dim", [](const Tensor& x, int64_t dim, bool keepdim) { return x.max(dim, keepdim); }},
      {"min.dim", [](const Tensor& x, int64_t dim, bool keepdim) { return x.min(dim, keepdim); }},
      {"var.correction", spread<false>},
      {"std.correction", spread<true>},
      {"var_mean.correction", spread_and_mean<false>},
      {"std_mean.correction", spread_and_mean<true>},
      {"linalg_vector_norm norm.ScalarOpt_dim norm.ScalarOpt_dim_dtype", norm},
      {"_foreach_norm.Scalar", [](const Tensor& x, double order,
                                  MaybeDtype dtype) { return norm(x, order, {}, false, dtype); }},
      {"cumsum_", scan_in_place<running_sums>},
      {"cumsum", scan<running_sums>},
      {"cumprod_", scan_in_place<lazy::running_products>},
      {"cumprod", scan<lazy::running_products>},
      {"cummax", [](const Tensor& x, int64_t dim) { return lazy::running_extremes(x, dim, true); }},
      {"cummin",
       [](const Tensor& x, int64_t dim) { return lazy::running_extremes(x, dim, false); }},
      {"_logcumsumexp",
       [](const Tensor& x, int64_t dim) {
         require(graph::is_float(x.dtype()));
         return lazy::running_log_sum_exps(x, dim);
       }},
      {"sort",
       [](const Tensor& x, int64_t dim, bool descending) { return x.sort(dim, descending); }},
      {"sort.stable", [](const Tensor& x, Unused, int64_t dim,
                         bool descending) { return x.sort(dim, descending); }},
      {"topk", [](const Tensor& x, int64_t k, int64_t dim,
                  bool largest) { return x.topk(k, dim, largest); }},
  };
}

}  // namespace tarry::python
