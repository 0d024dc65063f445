#pragma once

#include <string>
#include <vector>

#include "graph/hash.h"
#include "graph/layout.h"
#include "graph/named_attributes.h"
#include "graph/shape_rules.h"

namespace tarry::graph {

/// A library call, without its addresses: what the compiler offers to a back end's thunks, and all
/// that a thunk's plan may depend on.
///
/// A call that has the name of a primitive has its operands and attributes too. A "matmul" may also
/// take a third operand, a bias that is added to each row before the result is rounded.
struct Call {
  struct Buffer {
    /// No library gains from a coarser alignment, in elements.
    static constexpr int64_t kMaxMultiple = 64;

    Dtype dtype = kFloat32;
    /// Its offset is zero, because a thunk is given the address of the first element.
    Layout layout;
    /// In every run, the first element lies a multiple of this many elements into its allocation.
    int64_t offset_multiple = kMaxMultiple;
    /// For a result: whether it starts with an operand's contents. A matmul adds to them.
    bool is_tied = false;

    static Buffer dense(const Type& type) {
      return {.dtype = type.dtype, .layout = Layout::dense(type.sizes)};
    }
    /// `moves_by` divides the run-time offset that is added to the layout's, or is zero for none.
    static Buffer strided(Dtype dtype, Layout layout, int64_t moves_by);

    Type type() const { return {.dtype = dtype, .sizes = layout.sizes}; }
    /// Whether it is contiguous, and aligned as a whole allocation is.
    bool is_dense() const { return layout.is_contiguous() && offset_multiple == kMaxMultiple; }
  };

  std::string name;
  NamedAttributes attributes;
  std::vector<Buffer> operands;
  std::vector<Buffer> results;

  template <typename Attributes>
  Attributes get() const {
    return from_named<Attributes>(name, attributes);
  }

  /// Throws if it has the name of a primitive, and breaks that one's shape rule.
  void check() const;
  bool is_dense() const;
  /// The same call, with float32 in place of each 16-bit float.
  Call widened() const;
  Hash hash() const;
};

}  // namespace tarry::graph
