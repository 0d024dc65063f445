#include "lazy/ops/indexing.h"

#include <cmath>
#include <map>

#include "lazy/ops/fitting.h"
#include "lazy/ops/scatter_reduce.h"
#include "python/lowerings/lowering.h"

namespace tarry::python {
namespace {

Tensor as_indices(const Tensor& index) {
  return index.dtype() == kInt32 || index.numel() == 0 ? index.to(kInt64) : index;
}

/// PyTorch indexes a tensor that has no axes as if it were a vector of one element.
Tensor with_axis(const Tensor& x) { return x.dim() == 0 ? x.unsqueeze(0) : x; }

Tensors index_list(Tensors indices) {
  for (Tensor& index : indices) {
    if (index.defined() && index.dtype() == kUInt8) index = index.to(kBool);
    if (index.defined() && index.dtype() == kInt32) index = index.to(kInt64);
  }
  return indices;
}

Tensor index_put(const Tensor& x, const Tensors& indices, const Tensor& values, bool accumulate) {
  require(values.dtype() == x.dtype());
  // Writing one number through one mask is a select, which need not wait for the mask's count.
  if (indices.size() == 1 && indices[0].defined() && indices[0].dtype() == kBool &&
      values.numel() == 1) {
    Tensor mask = indices[0];
    require(mask.dim() <= x.dim());
    for (int64_t axis = 0; axis < mask.dim(); ++axis) require(mask.size(axis) == x.size(axis));
    while (mask.dim() < x.dim()) mask = mask.unsqueeze(-1);
    return where(mask, accumulate ? x + values.view({}) : values.view({}), x);
  }
  return x.clone().index_put_(index_list(indices), values, accumulate);
}

template <Tensor (Tensor::*op)(int64_t, const Tensor&, const Tensor&, std::source_location) const>
Tensor scatter(const Tensor& x, int64_t dim, const Tensor& index, const Value& source) {
  graph::resolve_axis("scatter", dim, x.dim());
  if (index.numel() == 0) return x;
  require(source.tensor.defined() || lazy::fits(source.number, x.dtype()));
  const Tensor values =
      source.tensor.defined() ? source.tensor : full(index.sizes(), source.number, x.dtype());
  return (with_axis(x).*op)(dim, with_axis(as_indices(index)), with_axis(values), {})
      .view(x.sizes());
}

Tensor scatter_reduce(const Tensor& x, int64_t dim, const Tensor& index, const Tensor& source,
                      std::string_view reduction, bool includes_self) {
  using enum lazy::ScatterReduction;
  static const std::map<std::string_view, lazy::ScatterReduction> reductions = {
      {"sum", Sum}, {"mean", Mean}, {"prod", Prod}, {"amax", Max}, {"amin", Min}};
  require(reductions.contains(reduction) && source.dtype() == x.dtype() && x.dtype() != kBool);
  graph::resolve_axis("scatter_reduce", dim, x.dim());
  if (index.numel() == 0) return x;
  const Tensor places = with_axis(as_indices(index));
  Tensor values = with_axis(source);
  for (int64_t axis = 0; axis < places.dim(); ++axis)
    values = values.narrow(axis, 0, places.size(axis));
  return lazy::scatter_reduce(with_axis(x), dim, places, values, reductions.at(reduction),
                              includes_self)
      .view(x.sizes());
}

template <graph::Op op>
Tensor scatter_slices(const Tensor& x, int64_t dim, const Tensor& index, const Tensor& source,
                      std::optional<Scalar> alpha) {
  const Tensor base = with_axis(x);
  const size_t axis = graph::resolve_real_axis("index_add", dim, base.dim());
  require(source.dtype() == x.dtype() && (!alpha || lazy::fits(*alpha, x.dtype())));
  require(op == graph::Op::Scatter ? index.dtype() == kInt64 : source.dim() == x.dim());
  if (alpha && x.dtype() != kBool && !graph::is_float(x.dtype())) alpha = alpha->to<int64_t>();
  const Tensor values = with_axis(scaled({source}, alpha).tensor.to(x.dtype()));
  const std::string_view name = op == graph::Op::Scatter ? "index_copy" : "index_add";
  return lazy::scatter_along(name, op, base,
                             lazy::checked_list({name}, as_indices(index), base.sizes(), axis),
                             values, axis)
      .view(x.sizes());
}

Tensor embedding_gradient(const Tensor& g, const Tensor& indices, int64_t rows, int64_t padding,
                          bool by_frequency) {
  const Tensor list = lazy::checked_indices({"embedding"}, as_indices(indices).flatten(), rows);
  const lazy::TrustedIndices checked_above;
  Tensor terms = g.reshape({list.numel(), g.size(-1)});
  if (padding >= 0) terms = lazy::select(list.unsqueeze(1) == padding, Literal(0), terms);
  if (by_frequency)
    terms = terms / zeros(rows)
                        .index_add_(0, list, ones(list.sizes()))
                        .index_select(0, list)
                        .unsqueeze(1)
                        .to(g.dtype());
  return zeros({rows, g.size(-1)}, g.dtype()).index_add_(0, list, terms);
}

/// Without a number of classes, the shape depends on the labels, so that is a read.
Tensor one_hot(const Tensor& labels, int64_t classes) {
  require(labels.dtype() == kInt64 && (classes > 0 || (classes == -1 && labels.numel() > 0)));
  if (classes == -1) classes = std::max<int64_t>(labels.flatten().amax(0).item<int64_t>(), 0) + 1;
  const Tensor checked =
      lazy::checked_indices({"one_hot"}, labels, classes, {.raises_index_error = false});
  return (checked.unsqueeze(-1) == arange(classes)).to(kInt64);
}

Tensor concatenate(Tensors tensors, int64_t dim) {
  Dtype dtype = kBool;
  for (const Tensor& tensor : tensors) dtype = graph::promote(dtype, tensor.dtype());
  require(!tensors.empty());
  std::erase_if(tensors, [](const Tensor& tensor) { return tensor.sizes() == Dims(0); });
  return tensors.empty() ? zeros(0, dtype) : cat(tensors, dim).to(dtype);
}

/// Float64 would miscount the steps between integers above 2^53.
double count_of_steps(Scalar start, Scalar end, Scalar step, Dtype dtype) {
  const auto is_real = [](Scalar x) { return graph::is_float(x.dtype()); };
  if (dtype != kInt64 || is_real(start) || is_real(end) || is_real(step))
    return std::ceil((end.to<double>() - start.to<double>()) / step.to<double>());
  const __int128 length = static_cast<__int128>(end.to<int64_t>()) - start.to<int64_t>();
  const auto stride = step.to<int64_t>();
  // The division truncates, so an end that is a little before the start gives no steps.
  const __int128 count = (length + stride - (stride > 0 ? 1 : -1)) / stride;
  return static_cast<double>(count);
}

/// Only the `out=` form reaches a device, and `out` gives the dtype.
Tensor range(Scalar start, Scalar end, Scalar step, const Tensor& out) {
  const bool is_whole = !graph::is_float(out.dtype());
  const auto stride = step.to<double>();
  require(std::isfinite(stride) && stride != 0 && out.dtype() != kBool);
  require(stride > 0 ? start.to<double>() <= end.to<double>()
                     : start.to<double>() >= end.to<double>());
  const double count = count_of_steps(start, end, step, out.dtype());
  require(count >= 0 && count <= graph::kMaxElements);
  const Tensor steps = arange(static_cast<int64_t>(count));
  return (is_whole ? steps * step.to<int64_t>() + start.to<int64_t>()
                   : steps.to(kFloat64) * step + start)
      .to(out.dtype());
}

}  // namespace

Lowerings indexing_lowerings() {
  return {
      {"gather",
       [](const Tensor& x, int64_t dim, const Tensor& index) {
         graph::resolve_axis("gather", dim, x.dim());
         if (index.numel() == 0) return zeros(index.sizes(), x.dtype());
         return with_axis(x).gather(dim, with_axis(as_indices(index))).view(index.sizes());
       }},
      {"index_select",
       [](const Tensor& x, int64_t dim, const Tensor& index) {
         require(x.dim() > 0 || index.numel() == 1);
         const Tensor picked = with_axis(x).index_select(dim, as_indices(index));
         return x.dim() == 0 ? picked.view({}) : picked;
       }},
      {"index.Tensor",
       [](const Tensor& x, const Tensors& indices) { return x.index(index_list(indices)); }},
      {"_unsafe_index.Tensor",
       [](const Tensor& x, const Tensors& indices) {
         const lazy::TrustedIndices unsafe;
         return x.index(index_list(indices));
       }},
      {"nonzero", [](const Tensor& x) { return x.nonzero(); }},
      {"index_put _index_put_impl_", index_put, {.may_read = true}},
      {"_unsafe_index_put",
       [](const Tensor& x, const Tensors& indices, const Tensor& values, bool accumulate) {
         const lazy::TrustedIndices unsafe;
         return index_put(x, indices, values, accumulate);
       },
       {.may_read = true}},
      {"_functional_assert_async.msg",
       [](const Tensor& holds, std::string_view complaint, const Tensor& x) {
         return lazy::checked({}, x, holds.to(kBool), complaint);
       }},
      {"scatter.src scatter.value", scatter<&Tensor::scatter>},
      {"scatter_add", scatter<&Tensor::scatter_add>},
      {"scatter_reduce.two", scatter_reduce},
      {"index_add", scatter_slices<graph::Op::ScatterAdd>},
      {"index_copy", scatter_slices<graph::Op::Scatter>},
      {"embedding", [](const Tensor& weight,
                       const Tensor& indices) { return embedding(weight, as_indices(indices)); }},
      {"embedding_dense_backward", embedding_gradient},
      {"one_hot", one_hot, {.may_read = true, .has_no_derivative = true}},
      {"cat", concatenate, {.only_moves = true}},
      {"stack",
       [](const Tensors& tensors, int64_t dim) { return stack(tensors, dim); },
       {.only_moves = true}},
      {"flip", [](const Tensor& x, const Dims& dims) { return x.flip(dims); }},
      {"tril", [](const Tensor& x, int64_t diagonal) { return x.tril(diagonal); }},
      {"triu", [](const Tensor& x, int64_t diagonal) { return x.triu(diagonal); }},
      {"constant_pad_nd",
       [](const Tensor& x, const std::vector<int64_t>& amounts, Scalar value) {
         require(lazy::fits(value, x.dtype()));
         return pad(x, amounts, value);
       }},
      {"arange.start_out", range},
  };
}

}  // namespace tarry::python
