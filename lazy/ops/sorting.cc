// Batcher's bitonic network, in the form in which every exchange puts the lesser element first:
//
//   for runs of 2, 4, 8 ...   exchange with i ^ (run - 1), then i ^ (run / 4), ... , i ^ 1
//
// That form sorts any length, since a partner past the end would be the greater and never move. The
// distance is a run-time argument, so all log2(n)^2 / 2 rounds are one kernel.

#include "lazy/autograd/node.h"
#include "lazy/ops/arithmetic.h"
#include "lazy/ops/indexing.h"
#include "tarry/functions.h"

namespace tarry {
namespace {

using lazy::impl;
using lazy::Literal;

class Network {
 public:
  Network(std::string_view caller, const Tensor& x, size_t axis, bool descending)
      : caller_(caller),
        axis_(axis),
        descending_(descending),
        length_(x.sizes()[axis]),
        places_(
            lazy::spread(caller, lazy::record::iota(impl(x).session(), length_), x.sizes(), axis)),
        keys_(x.detach()),
        origins_(places_.clone()) {}

  Tensor order() {
    for (int64_t run = 2; run / 2 < length_; run *= 2) {
      exchange(run - 1);
      for (int64_t distance = run / 4; distance > 0; distance /= 2) exchange(distance);
    }
    return lazy::with_bounds(origins_, {0, length_ - 1});
  }

 private:
  Tensor precedes(const Tensor& a, const Tensor& b) const {
    const Tensor& low = descending_ ? b : a;
    const Tensor& high = descending_ ? a : b;
    return (low < high) | (high.isnan() & ~low.isnan());
  }

  void exchange(int64_t flipped_bits) {
    const Tensor far = places_ ^ flipped_bits;
    const Tensor partners =
        where(compare(caller_, graph::Op::Lt, far, Literal(length_)), far, places_);
    const Tensor keys = lazy::record::gather(caller_, keys_, partners, axis_);
    const Tensor origins = lazy::record::gather(caller_, origins_, partners, axis_);
    const Tensor is_lesser =
        precedes(keys, keys_) | (~precedes(keys_, keys) & (origins < origins_));
    const Tensor swaps = is_lesser == (places_ < partners);
    keys_ = where(swaps, keys, keys_);
    origins_ = where(swaps, origins, origins_);
  }

  std::string_view caller_;
  size_t axis_;
  bool descending_;
  int64_t length_;
  Tensor places_;
  Tensor keys_;
  Tensor origins_;
};

/// The first `count` in order, or without one all of them.
std::tuple<Tensor, Tensor> sorted(std::string_view caller, const Tensor& input, int64_t dim,
                                  bool descending, std::optional<int64_t> count = {}) {
  return lazy::observed(caller, {input}, [&]() -> std::tuple<Tensor, Tensor> {
    const size_t axis = graph::resolve_axis(caller, dim, impl(input, caller).layout.rank());
    const Tensor x = input.dim() == 0 ? input.unsqueeze(0) : input;
    const int64_t kept = count.value_or(x.size(dim));
    if (kept < 0 || kept > x.size(dim))
      fail("{}: axis {} of {} does not have {} elements", caller, dim, input.sizes(), kept);
    const Tensor order = Network(caller, x, axis, descending).order().slice(dim, 0, kept).clone();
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
