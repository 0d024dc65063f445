#include "lazy/ops/indexing.h"

#include "lazy/autograd/node.h"
#include "lazy/ops/arithmetic.h"
#include "lazy/ops/in_place.h"
#include "lazy/recording/axes.h"
#include "tarry/creation.h"
#include "tarry/functions.h"

namespace tarry {

using graph::Op;

namespace lazy {

Tensor gather_along(std::string_view caller, const Tensor& source, const Tensor& index,
                    size_t axis) {
  Tensor result = record::gather(caller, source, index, axis);
  if (!tracks(source)) return result;
  attach(result, {source},
         [=, sizes = source.sizes(), saved = Saved(index)](const Tensor& g, size_t) {
           const Tensor zeros = record::fill(caller, impl(g).session(), Literal(0),
                                             {.dtype = g.dtype(), .sizes = sizes});
           return scatter_along(caller, Op::ScatterAdd, zeros, saved.get(caller), g, axis);
         });
  return result;
}

Tensor scatter_along(std::string_view caller, Op op, const Tensor& base, const Tensor& index,
                     const Tensor& values, size_t axis) {
  if (op == Op::ScatterAdd && base.dtype() == kBool && impl(values, caller).dtype() == kBool) {
    return record::scatter(caller, op, base.to(kInt64), index, values.to(kInt64), axis).to(kBool);
  }
  Tensor result = record::scatter(caller, op, base, index, values, axis);
  if (!tracks(base) && !tracks(values)) return result;
  attach(result, {base, values}, [=, saved = Saved(index)](const Tensor& g, size_t input) {
    const Tensor places = saved.get(caller);
    if (input == 1) return gather_along(caller, g, places, axis);
    if (op == Op::ScatterAdd) return g;
    const Tensor zeros = record::fill(caller, impl(g).session(), Literal(0),
                                      {.dtype = g.dtype(), .sizes = places.sizes()});
    return scatter_along(caller, op, g, places, zeros, axis);
  });
  return result;
}

Tensor spread(std::string_view caller, const Tensor& index, Dims sizes, size_t axis) {
  if (impl(index, caller).layout.rank() > 1) {
    fail("{}: expected a list of indices, got the shape {}", caller, index.sizes());
  }
  Dims line = sizes;
  for (int64_t& size : line) size = 1;
  line[axis] = sizes[axis] = index.numel();
  graph::check_sizes(caller, sizes);
  return index.view(line).expand(sizes);
}

Tensor checked_list(const Caller& caller, const Tensor& index, const Dims& sizes, size_t axis) {
  return spread(caller.name, checked_indices(caller, index, sizes[axis]), sizes, axis);
}

}  // namespace lazy

namespace {

using lazy::axis_of;
using lazy::checked_list;
using lazy::gather_along;
using lazy::impl;
using lazy::scatter_along;

/// `x` cut down to `sizes` on every axis but `skipped` where it is larger, as PyTorch allows.
Tensor trimmed(Tensor x, const Dims& sizes, size_t skipped = Dims::kMaxRank) {
  if (x.dim() != std::ssize(sizes)) return x;
  for (int64_t axis = 0; axis < x.dim(); ++axis) {
    if (std::cmp_not_equal(axis, skipped) && x.size(axis) > sizes[axis])
      x = x.slice(axis, 0, sizes[axis]);
  }
  return x;
}

Tensor scattered(Op op, const Tensor& base, int64_t dim, const Tensor& index, const Tensor& source,
                 std::source_location where) {
  const std::string_view name = graph::info(op).name;
  return lazy::observed(name, {base, index, source}, [&] {
    const size_t axis = axis_of(name, base, dim);
    const Dims& reach = impl(index, name).layout.sizes;
    const Tensor values = source.defined() ? trimmed(source, reach) : source;
    const Tensor places =
        lazy::checked_indices({name, where}, index, base.size(dim), {.raises_index_error = false});
    Tensor part = scatter_along(name, op, trimmed(base, reach, axis), places, values, axis);
    if (part.sizes() == base.sizes()) return part;
    Tensor whole = base.clone();
    lazy::assign(name, trimmed(whole, reach, axis), part);
    return whole;
  });
}

}  // namespace

Tensor Tensor::gather(int64_t dim, const Tensor& index, std::source_location where) const {
  return lazy::observed("gather", {*this, index}, [&] {
    const size_t axis = axis_of("gather", *this, dim);
    const Tensor places =
        lazy::checked_indices({"gather", where}, index, size(dim), {.raises_index_error = false});
    return gather_along("gather", trimmed(*this, index.sizes(), axis), places, axis);
  });
}

Tensor Tensor::index_select(int64_t dim, const Tensor& index, std::source_location where) const {
  return lazy::observed("index_select", {*this, index}, [&] {
    const size_t axis = axis_of("index_select", *this, dim);
    return gather_along("index_select", *this,
                        checked_list({"index_select", where}, index, sizes(), axis), axis);
  });
}

Tensor Tensor::scatter(int64_t dim, const Tensor& index, const Tensor& source,
                       std::source_location where) const {
  return scattered(Op::Scatter, *this, dim, index, source, where);
}

Tensor Tensor::scatter_add(int64_t dim, const Tensor& index, const Tensor& source,
                           std::source_location where) const {
  return scattered(Op::ScatterAdd, *this, dim, index, source, where);
}

const Tensor& Tensor::index_add_(int64_t dim, const Tensor& index, const Tensor& source,
                                 std::source_location where) const {
  const size_t axis = axis_of("index_add_", *this, dim);
  const Tensor indices = checked_list({"index_add_", where}, index, sizes(), axis);
  lazy::observed("index_add_", {*this, index, source}, [&] {
    lazy::assign("index_add_", *this,
                 scatter_along("index_add_", Op::ScatterAdd, *this, indices, source, axis));
    return *this;
  });
  return *this;
}

Tensor embedding(const Tensor& weight, const Tensor& indices, std::source_location where) {
  return lazy::observed("embedding", {weight, indices}, [&] {
    const Dims& table = impl(weight, "embedding").layout.sizes;
    if (table.size() != 2) fail("embedding: the weight must be a matrix, got the shape {}", table);
    Dims shape = impl(indices, "embedding").layout.sizes;
    lazy::check_room_for_axis("embedding", shape);
    shape.push_back(table[1]);
    return lazy::own_result(
        gather_along("embedding", weight,
                     checked_list({"embedding", where}, indices.flatten(), table, 0), 0)
            .view(shape));
  });
}

}  // namespace tarry
