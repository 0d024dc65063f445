#pragma once

#include <optional>

#include <llvm/ADT/SmallVector.h>

#include "graph/layout.h"

namespace tarry::lowering::row_blocks {

/// Where a value's blocks start, and then where the last ends, among its elements in row-major
/// order.
struct Bounds : llvm::SmallVector<int64_t> {
  size_t blocks() const { return size() - 1; }
  graph::Span block(size_t number) const { return {(*this)[number], (*this)[number + 1]}; }

  /// The same blocks in units of `unit` elements, if they hold whole units.
  std::optional<Bounds> divided(int64_t unit) const;
  Bounds multiplied(int64_t factor) const;
  /// Those of a view of this value, if each of its blocks reads only the same block of this.
  std::optional<Bounds> through(const graph::Layout& view) const;
  /// Whether each block is a box within a tensor of these sizes.
  bool are_boxes_in(const Dims& sizes) const;
};

/// Blocks of about `wanted` rows, each within one sequence or made of whole ones.
Bounds bounds_of_rows(int64_t rows, int64_t sequence, int64_t wanted);

/// The part of a layout that has a stretch of its indices, if those are a box. It has the same
/// rank.
std::optional<graph::Layout> box_of(graph::Layout layout, graph::Span indices);

}  // namespace tarry::lowering::row_blocks
