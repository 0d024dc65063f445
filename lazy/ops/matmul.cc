#include "lazy/ops/matmul.h"

#include <algorithm>

#include "lazy/autograd/node.h"
#include "lazy/ops/arithmetic.h"
#include "lazy/ops/precision.h"
#include "tarry/functions.h"

namespace tarry {
namespace {

using lazy::impl;

/// For operands of one rank and the same leading sizes.
Tensor batched_matmul(std::string_view caller, const Tensor& a, const Tensor& b, Dtype dtype) {
  Tensor result = lazy::record::matmul(caller, a, b, dtype);
  if (!lazy::tracks(a) && !lazy::tracks(b)) return result;
  lazy::attach(result, {a, b},
               [caller, narrow = a.dtype(), left = lazy::Saved(a, lazy::tracks(b)),
                right = lazy::Saved(b, lazy::tracks(a))](const Tensor& gradient, size_t input) {
                 const Tensor g = gradient.dtype() == narrow ? gradient : gradient.to(narrow);
                 if (input == 0)
                   return batched_matmul(
                       caller, g, lazy::as_input(1, right.get(caller)).transpose(-1, -2), narrow);
                 return batched_matmul(
                     caller, lazy::as_input(0, left.get(caller)).transpose(-1, -2), g, narrow);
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
Tensor broadcast_matmul(std::string_view caller, const Tensor& a, const Tensor& b, Dtype dtype) {
  const Dims& left = impl(a).layout.sizes;
  const Dims& right = impl(b).layout.sizes;
  if (left.size() == 2 && right.size() == 2) return batched_matmul(caller, a, b, dtype);
  if (right.size() == 2) {
    // One tall matmul is faster than a batch, and its gradient for `b` needs no sum.
    const Dims rows = leading(left, 1);
    return lazy::own_result(
        batched_matmul(caller, a.reshape({graph::numel(rows), left.back()}), b, dtype)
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
  return batched_matmul(caller, batched(a), batched(b), dtype);
}

void check_inner_sizes(std::string_view caller, const Tensor& a, const Tensor& b) {
  const Dims& left = impl(a, caller).layout.sizes;
  const Dims& right = impl(b, caller).layout.sizes;
  if (left.empty() || right.empty())
    fail("{}: both operands need an axis: {} by {}", caller, left, right);
  if (left.back() != right[right.size() == 1 ? 0 : right.size() - 2])
    fail("{}: the inner sizes differ: {} by {}", caller, left, right);
}

/// Either operand may be a vector.
Tensor any_matmul(std::string_view caller, const Tensor& a, const Tensor& b, Dtype dtype) {
  if (b.dim() == 1)
    return lazy::own_result(broadcast_matmul(caller, a, b.unsqueeze(1), dtype).squeeze(-1));
  if (a.dim() == 1)
    return lazy::own_result(broadcast_matmul(caller, a.unsqueeze(0), b, dtype).squeeze(-2));
  return broadcast_matmul(caller, a, b, dtype);
}

}  // namespace

Tensor lazy::unrounded_matmul(std::string_view caller, const Tensor& a, const Tensor& b) {
  check_inner_sizes(caller, a, b);
  return any_matmul(caller, a, b, graph::widened(a.dtype()));
}

Tensor Tensor::matmul(const Tensor& other) const {
  check_inner_sizes("matmul", *this, other);
  return lazy::observed("matmul", {*this, other}, [&] {
    const Tensor a = lazy::cast_down(*this);
    return any_matmul("matmul", a, lazy::cast_down(other), a.dtype());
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
    const Dtype dtype = rows.dtype();
    if (!bias.defined()) return broadcast_matmul("linear", rows, columns, dtype);
    const Tensor offsets = lazy::cast_down(bias);
    if (offsets.dtype() != dtype)
      fail("linear: the input is {}, and the bias {}", dtype, offsets.dtype());
    const Tensor sum = lazy::add(
        "linear", broadcast_matmul("linear", rows, columns, graph::widened(dtype)), offsets);
    return graph::is_half(dtype) ? sum.to(dtype) : sum;
  });
}

}  // namespace tarry
