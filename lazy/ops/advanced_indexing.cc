// Indexing by several tensors is one gather or scatter: the indexed axes are moved next to each
// other, and flattened into one.

#include <bitset>

#include "graph/unsupported.h"
#include "lazy/autograd/node.h"
#include "lazy/ops/arithmetic.h"
#include "lazy/ops/in_place.h"
#include "lazy/ops/indexing.h"
#include "tarry/creation.h"
#include "tarry/devices.h"
#include "tarry/functions.h"

namespace tarry {
namespace {

using graph::Op;
using lazy::impl;
using lazy::Literal;

class Selection {
 public:
  Selection(std::string_view caller, const Tensor& x, const std::vector<Tensor>& indices,
            const std::source_location& where)
      : caller_(caller), where_(where), sizes_(impl(x, caller).layout.sizes) {
    size_t axis = 0;
    for (const Tensor& index : indices) axis += add(index, axis);
    if (axes_.empty()) fail("{}: there is no index", caller);

    // As in NumPy, if the indexed axes are not adjacent, the axes of the indices come first in the
    // result.
    const bool adjacent = axes_.back() - axes_[0] + 1 == std::ssize(axes_);
    first_ = adjacent ? axes_[0] : 0;
    Dims order;
    for (int64_t other = 0; other < std::ssize(sizes_); ++other) {
      if (std::cmp_equal(other, first_)) append(order, axes_);
      if (std::ranges::count(axes_, other) == 0) order.push_back(other);
    }
    arranged_ = x.permute(order);
  }

  /// The view of the tensor whose indexed axes are side by side.
  const Tensor& arranged() const { return arranged_; }

  /// That view as a table of [axes before, indexed axes, axes after].
  Tensor table() const {
    const Dims sizes = arranged_.sizes();
    const size_t last = first_ + axes_.size();
    return arranged_.reshape({graph::product(sizes, 0, first_), graph::product(sizes, first_, last),
                              graph::product(sizes, last, sizes.size())});
  }

  /// Where along the table's middle axis each selected element lies.
  Tensor places(const Tensor& table) const {
    Tensor place;

    for (size_t i = 0; i < indices_.size(); ++i) {
      const int64_t size = sizes_[axes_[i]];
      // As in PyTorch, an index that broadcasts to nothing may be out of range.
      if (graph::numel(shape_) == 0)
        return lazy::spread(caller_, indices_[i].expand(shape_).flatten(), table.sizes(), 1);
      const Tensor given = is_from_mask_[i] ? indices_[i]
                                            : lazy::checked_indices({caller_, where_}, indices_[i],
                                                                    size, {.wraps = true});
      const Tensor wraps = compare(caller_, Op::Lt, given, Literal(0));
      const Tensor index = where(wraps, given + Literal(size), given).expand(shape_).flatten();
      place = i == 0 ? index : place * Literal(size) + index;
    }
    return lazy::spread(caller_, place, table.sizes(), 1);
  }

  Dims result_sizes() const {
    const Dims sizes = arranged_.sizes();
    if (sizes.size() - axes_.size() + shape_.size() > Dims::kMaxRank)
      throw Unsupported(fmt::format("{}: indices of {} give {} more than {} axes", caller_, shape_,
                                    sizes_, Dims::kMaxRank));
    Dims result = std::span(sizes.begin(), first_);
    append(result, shape_);
    append(result, std::span(sizes.begin() + first_ + axes_.size(), sizes.end()));
    graph::check_sizes(caller_, result);
    return result;
  }

 private:
  static void append(Dims& to, const Dims& more) {
    for (const int64_t value : more) to.push_back(value);
  }

  /// Returns how many axes the index stands for.
  size_t add(const Tensor& index, size_t axis) {
    const bool is_mask = index.defined() && index.dtype() == kBool;
    const size_t count = is_mask ? index.dim() : 1;
    if (axis + count > sizes_.size())
      fail("{}: there are too many indices for {}", caller_, sizes_);
    if (is_mask) {
      if (count == 0 || index.sizes() != Dims(std::span(sizes_.begin() + axis, count))) {
        fail("{}: a mask of {} does not fit {} from axis {} on", caller_, index.sizes(), sizes_,
             axis);
      }
      for (const Tensor& column : index.nonzero(where_).unbind(1)) {
        is_from_mask_.set(indices_.size());
        add(column, axis++);
      }
    } else if (index.defined()) {
      if (index.dtype() != kInt64)
        fail("{}: an index must be int64 or bool, got {}", caller_, index.dtype());
      shape_ = graph::broadcast_sizes(caller_, shape_, index.sizes());
      axes_.push_back(static_cast<int64_t>(axis));
      indices_.push_back(index);
    }
    return count;
  }

  std::string_view caller_;
  std::source_location where_;
  Dims sizes_;
  std::vector<Tensor> indices_;
  /// Those of the indices that need no check.
  std::bitset<Dims::kMaxRank> is_from_mask_;
  Dims axes_;
  /// What the indices broadcast to.
  Dims shape_;
  size_t first_ = 0;
  Tensor arranged_;
};

std::vector<lazy::Operand> operands_of(const Tensor& x, const std::vector<Tensor>& indices) {
  std::vector<lazy::Operand> operands = {x};
  operands.insert(operands.end(), indices.begin(), indices.end());
  return operands;
}

}  // namespace

Tensor Tensor::index(const std::vector<Tensor>& indices, std::source_location where) const {
  return lazy::observed("index", operands_of(*this, indices), [&] {
    const Selection selection("index", *this, indices, where);
    const Dims sizes = selection.result_sizes();
    const Tensor table = selection.table();
    return lazy::own_result(
        lazy::gather_along("index", table, selection.places(table), 1).view(sizes));
  });
}

const Tensor& Tensor::index_put_(const std::vector<Tensor>& indices, const Tensor& values,
                                 bool accumulate, std::source_location where) const {
  constexpr std::string_view kName = "index_put_";
  std::vector<lazy::Operand> operands = operands_of(*this, indices);
  operands.emplace_back(values);
  lazy::observed(kName, operands, [&] {
    const Selection selection(kName, *this, indices, where);
    const Dims sizes = selection.result_sizes();
    lazy::check_broadcasts(kName, impl(values, kName).layout.sizes, sizes);
    const Tensor table = selection.table();
    const Tensor places = selection.places(table);
    const Tensor changed =
        lazy::scatter_along(kName, accumulate ? Op::ScatterAdd : Op::Scatter, table, places,
                            values.expand(sizes).reshape(places.sizes()), 1);
    lazy::assign(kName, selection.arranged(), changed.view(selection.arranged().sizes()));
    return *this;
  });
  return *this;
}

Tensor Tensor::nonzero(std::source_location where) const {
  return lazy::observed("nonzero", {*this}, [&] {
    const Dims shape = impl(*this, "nonzero").layout.sizes;
    const Tensor truths = (dtype() == kBool ? *this : to(kBool)).flatten();
    const int64_t count = lazy::TensorImpl::read_as<int64_t>(truths.sum(), "nonzero()", where)[0];
    const DeviceGuard beside_it(device());
    if (count == 0 || shape.empty()) return zeros({count, dim()}, kInt64);

    // The sort is stable, so the true elements come first in their own order.
    Tensor places = lazy::record::sort("nonzero", {.descending = true}, truths, count);
    std::vector<Tensor> columns(shape.size());
    for (size_t axis = shape.size() - 1; axis > 0; --axis) {
      columns[axis] =
          lazy::record::map("nonzero", Op::Modulo, kInt64, {places, Literal(shape[axis])});
      places = lazy::record::map("nonzero", Op::Quotient, kInt64, {places, Literal(shape[axis])});
    }
    columns[0] = places;
    return shape.size() == 1 ? places.unsqueeze(1) : stack(columns, 1);
  });
}

}  // namespace tarry
