// Ops that cut, join, pad or mask, composed from views and copies.

#include <algorithm>
#include <numeric>

#include "lazy/ops/arithmetic.h"
#include "lazy/ops/fitting.h"
#include "lazy/recording/axes.h"
#include "lazy/recording/observing.h"
#include "lazy/recording/storage_state.h"
#include "tarry/functions.h"

namespace tarry {
namespace {

using lazy::impl;
using lazy::Literal;
namespace record = lazy::record;

/// Each element's column less its row.
Tensor diagonals_of(std::string_view caller, const Tensor& x) {
  const lazy::TensorImpl& self = impl(x, caller);
  if (self.layout.rank() < 2)
    fail("{}: expected at least 2 axes, got {}", caller, self.layout.sizes);
  return record::iota(self.session(), {x.size(-1)}) - record::iota(self.session(), {x.size(-2), 1});
}

}  // namespace

Tensor Tensor::narrow(int64_t dim, int64_t start, int64_t length) const {
  const int64_t size = lazy::size_along("narrow", *this, dim);
  const int64_t first = start < 0 ? start + size : start;
  if (first < 0 || length < 0 || length > size - first) {
    fail("narrow: {} elements from {} on are out of range for axis {} of {}", length, start, dim,
         sizes());
  }
  return slice(dim, first, first + length);
}

std::vector<Tensor> Tensor::split(int64_t length, int64_t dim) const {
  const int64_t size = lazy::size_along("split", *this, dim);
  if (length <= 0) fail("split: the length must be positive, got {}", length);
  std::vector<Tensor> pieces = {slice(dim, 0, length)};
  for (int64_t start = length; start < size; start += length)
    pieces.push_back(slice(dim, start, start + length));
  return pieces;
}

std::vector<Tensor> Tensor::split_with_sizes(const std::vector<int64_t>& lengths,
                                             int64_t dim) const {
  const int64_t size = lazy::size_along("split", *this, dim);
  if (std::ranges::any_of(lengths,
                          [size](int64_t length) { return length < 0 || length > size; }) ||
      std::reduce(lengths.begin(), lengths.end()) != size) {
    fail("split: the lengths [{}] do not add up to axis {} of {}", fmt::join(lengths, ", "), dim,
         sizes());
  }
  std::vector<Tensor> pieces;
  pieces.reserve(lengths.size());
  for (int64_t start = 0; const int64_t length : lengths) {
    pieces.push_back(slice(dim, start, start + length));
    start += length;
  }
  return pieces;
}

std::vector<Tensor> Tensor::chunk(int64_t chunks, int64_t dim) const {
  const int64_t size = lazy::size_along("chunk", *this, dim);
  if (chunks <= 0) fail("chunk: the number of chunks must be positive, got {}", chunks);
  return size == 0 ? std::vector(chunks, slice(dim, 0)) : split((size - 1) / chunks + 1, dim);
}

std::vector<Tensor> Tensor::unbind(int64_t dim) const {
  std::vector<Tensor> pieces(lazy::size_along("unbind", *this, dim));
  for (int64_t i = 0; i < std::ssize(pieces); ++i) pieces[i] = select(dim, i);
  return pieces;
}

Tensor stack(const std::vector<Tensor>& tensors, int64_t dim) {
  if (tensors.empty()) fail("stack: there are no tensors");
  const Dims& sizes = impl(tensors[0], "stack").layout.sizes;
  lazy::check_room_for_axis("stack", sizes);
  const size_t axis = graph::resolve_axis("stack", dim, sizes.size() + 1);
  graph::check_sizes("stack", graph::with_inserted(sizes, axis, std::ssize(tensors)));
  std::vector<Tensor> layers;
  for (const Tensor& tensor : tensors) {
    if (impl(tensor, "stack").layout.sizes != sizes)
      fail("stack: the shapes differ: {} and {}", sizes, tensor.sizes());
    layers.push_back(tensor.unsqueeze(dim));
  }
  return lazy::observed("stack", std::vector<lazy::Operand>(tensors.begin(), tensors.end()),
                        [&] { return cat(layers, dim); });
}

Tensor pad(const Tensor& x, const std::vector<int64_t>& amounts, Scalar value) {
  return lazy::observed("pad", {x}, [&] {
    const lazy::TensorImpl& self = impl(x, "pad");
    if (amounts.size() % 2 != 0 || amounts.size() > 2 * self.layout.rank()) {
      fail("pad: expected two amounts for each of the last axes of {}, got [{}]", self.layout.sizes,
           fmt::join(amounts, ", "));
    }
    lazy::check_fits("pad", value, self.dtype());
    graph::Type type = self.type();
    for (size_t i = 0; i < amounts.size(); i += 2) {
      int64_t& size = type.sizes[type.sizes.size() - 1 - i / 2];
      const auto [least, most] = std::minmax(amounts[i], amounts[i + 1]);
      if (least < -size || most > graph::kMaxElements ||
          size + std::min<int64_t>(least, 0) + std::min<int64_t>(most, 0) < 0) {
        fail("pad: [{}] is out of range for {}", fmt::join(amounts, ", "), self.layout.sizes);
      }
      size += least + most;
    }

    Tensor result = record::fill("pad", self.session(), value, type);
    Tensor from = x;
    Tensor to = result;
    for (size_t i = 0; i < amounts.size(); i += 2) {
      const int64_t dim = -1 - static_cast<int64_t>(i / 2);
      const int64_t cut_before = std::max<int64_t>(-amounts[i], 0);
      from = from.slice(dim, cut_before, x.size(dim) + std::min<int64_t>(amounts[i + 1], 0));
      to = to.narrow(dim, amounts[i] + cut_before, from.size(dim));
    }
    to.copy_(from);
    lazy::forget_drafts(result);
    return result;
  });
}

Tensor Tensor::tril(int64_t diagonal) const {
  return lazy::observed("tril", {*this}, [&] {
    return lazy::select(diagonals_of("tril", *this) <= diagonal, *this, Literal(false));
  });
}

Tensor Tensor::triu(int64_t diagonal) const {
  return lazy::observed("triu", {*this}, [&] {
    return lazy::select(diagonals_of("triu", *this) >= diagonal, *this, Literal(false));
  });
}

}  // namespace tarry
