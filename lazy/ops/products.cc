#include <algorithm>

#include "lazy/autograd/node.h"
#include "lazy/functions.h"
#include "lazy/ops/arithmetic.h"
#include "lazy/ops/precision.h"

namespace tarry {
namespace {

using lazy::impl;

/// For operands of one rank and the same leading sizes.
Tensor product(std::string_view caller, const Tensor& a, const Tensor& b) {
  Tensor result = lazy::record::matmul(caller, a, b);
  if (!lazy::tracks(a) && !lazy::tracks(b)) return result;
  lazy::attach(result, {a, b},
               [caller, left = lazy::Saved(a, lazy::tracks(b)),
                right = lazy::Saved(b, lazy::tracks(a))](const Tensor& g, size_t input) {
                 if (input == 0)
                   return product(caller, g,
                                  lazy::as_input(1, right.get(caller)).transpose(-1, -2));
                 return product(caller, lazy::as_input(0, left.get(caller)).transpose(-1, -2), g);
               });
  return result;
}

Dims leading(const Dims& sizes, size_t dropped) {
  return std::span(sizes.begin(), sizes.size() - dropped);
}

Dims followed_by(Dims sizes, std::initializer_list<int64_t> more) {
  for (const int64_t size : more) sizes.push_back(size);
  return sizes;
}

/// For operands that both have at least two axes, or a vector on the left and a matrix.
Tensor broadcast_product(std::string_view caller, const Tensor& a, const Tensor& b) {
  const Dims& left = impl(a).layout.sizes;
  const Dims& right = impl(b).layout.sizes;
  if (left.size() == 2 && right.size() == 2) return product(caller, a, b);
  if (right.size() == 2) {
    // One tall product is faster than a batch, and its gradient for `b` needs no sum.
    const Dims rows = leading(left, 1);
    return lazy::own_result(product(caller, a.reshape({graph::numel(rows), left.back()}), b)
                                .view(followed_by(rows, {right.back()})));
  }
  for (size_t back = 3; back <= std::min(left.size(), right.size()); ++back) {
    const int64_t m = left[left.size() - back];
    const int64_t n = right[right.size() - back];
    if (m == n || m == 1 || n == 1) continue;
    fail("{}: the leading sizes do not broadcast: {} by {}", caller, left, right);
  }
  const Dims batch = graph::broadcast_sizes(caller, leading(left, 2), leading(right, 2));
  const auto batched = [&](const Tensor& operand) {
    const Dims sizes = followed_by(batch, {operand.size(-2), operand.size(-1)});
    graph::check_sizes(caller, sizes);
    return operand.expand(sizes);
  };
  return product(caller, batched(a), batched(b));
}

}  // namespace

Tensor Tensor::matmul(const Tensor& other) const {
  const Dims& left = impl(*this, "matmul").layout.sizes;
  const Dims& right = impl(other, "matmul").layout.sizes;
  if (left.empty() || right.empty()) {
    fail("matmul: both operands need an axis: {} by {}", left, right);
  }
  if (left.back() != right[right.size() == 1 ? 0 : right.size() - 2]) {
    fail("matmul: the inner sizes differ: {} by {}", left, right);
  }
  return lazy::observed("matmul", {*this, other}, [&] {
    const Tensor a = lazy::cast_down(*this);
    const Tensor b = lazy::cast_down(other);
    if (right.size() == 1)
      return lazy::own_result(broadcast_product("matmul", a, b.unsqueeze(1)).squeeze(-1));
    if (left.size() == 1)
      return lazy::own_result(broadcast_product("matmul", a.unsqueeze(0), b).squeeze(-2));
    return broadcast_product("matmul", a, b);
  });
}

Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias) {
  const Dims& input = impl(x, "linear").layout.sizes;
  const Dims& matrix = impl(weight, "linear").layout.sizes;
  if (input.empty() || matrix.size() != 2 || input.back() != matrix[1]) {
    fail("linear: an input of shape {} does not fit a weight of shape {}", input, matrix);
  }
  if (bias.defined() && bias.sizes() != Dims(matrix[0])) {
    fail("linear: a bias of shape {} does not fit a weight of shape {}", bias.sizes(), matrix);
  }
  return lazy::observed("linear", {x, weight, bias}, [&] {
    const Tensor rows = lazy::cast_down(x);
    const Tensor columns = lazy::cast_down(weight).t();
    if (!bias.defined()) return broadcast_product("linear", rows, columns);
    if (rows.dtype() != columns.dtype())
      fail("linear: the dtypes differ: {} and {}", rows.dtype(), columns.dtype());
    const lazy::ExactInTf32 exact(rows.dtype());
    return lazy::in_full_precision("linear", {rows}, [&](const Tensor& wide) {
      return lazy::add("linear", broadcast_product("linear", wide, lazy::widened(columns)),
                       lazy::cast_down(bias));
    });
  });
}

}  // namespace tarry
