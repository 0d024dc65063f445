#include "lowering/transforms/row_blocks/bounds.h"

#include <numeric>

#include <llvm/Support/MathExtras.h>

namespace tarry::lowering::row_blocks {
namespace {

using graph::Layout;

int64_t position_of(const Layout& layout, int64_t index) {
  int64_t position = layout.offset;
  for (size_t axis = layout.rank(); axis-- > 0; index /= layout.sizes[axis])
    position += index % layout.sizes[axis] * layout.strides[axis];
  return position;
}

}  // namespace

std::optional<Bounds> Bounds::divided(int64_t unit) const {
  Bounds result = *this;
  for (int64_t& bound : result) {
    if (bound % unit != 0) return std::nullopt;
    bound /= unit;
  }
  return result;
}

Bounds Bounds::multiplied(int64_t factor) const {
  Bounds result = *this;
  for (int64_t& bound : result) bound *= factor;
  return result;
}

std::optional<Bounds> Bounds::through(const Layout& view) const {
  // The search takes the positions to rise. If they do not, what it finds fails the check.
  Bounds result;
  for (const int64_t bound : *this) {
    int64_t low = 0;
    for (int64_t high = view.numel(); low < high;) {
      const int64_t middle = std::midpoint(low, high);
      position_of(view, middle) < bound ? low = middle + 1 : high = middle;
    }
    result.push_back(low);
  }
  for (size_t i = 0; i < blocks(); ++i) {
    const std::optional<Layout> part = box_of(view, result.block(i));
    if (!part || part->span().begin < block(i).begin || part->span().end > block(i).end)
      return std::nullopt;
  }
  return result;
}

bool Bounds::are_boxes_in(const Dims& sizes) const {
  for (size_t i = 0; i < blocks(); ++i) {
    if (!box_of(Layout::dense(sizes), block(i))) return false;
  }
  return true;
}

Bounds bounds_of_rows(int64_t rows, int64_t sequence, int64_t wanted) {
  const int64_t parts = std::max<int64_t>(sequence / wanted, 1);
  const int64_t units = rows / sequence * parts;
  const int64_t blocks =
      parts > 1 ? units : std::max<int64_t>(units / llvm::divideCeilSigned(wanted, sequence), 1);
  Bounds bounds;
  for (int64_t block = 0; block <= blocks; ++block) {
    const int64_t unit = block * units / blocks;
    bounds.push_back(unit / parts * sequence + unit % parts * sequence / parts);
  }
  return bounds;
}

std::optional<Layout> box_of(Layout layout, graph::Span indices) {
  if (indices.begin >= indices.end) return std::nullopt;
  int64_t inner = layout.numel();
  for (size_t axis = 0; axis < layout.rank(); ++axis) {
    inner /= layout.sizes[axis];
    const int64_t first = indices.begin / inner;
    layout.offset += first * layout.strides[axis];
    layout.sizes[axis] = llvm::divideCeilSigned(indices.end, inner) - first;
    if (indices.begin % inner == 0 && indices.end % inner == 0) break;
    if (layout.sizes[axis] > 1) return std::nullopt;
    indices = {indices.begin - first * inner, indices.end - first * inner};
  }
  return layout;
}

}  // namespace tarry::lowering::row_blocks
