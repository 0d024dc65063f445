#pragma once

#include <string_view>

#include "graph/attributes.h"
#include "graph/shape_rules.h"

namespace tarry::graph {

/// For each line of the keys along an axis, the positions of its elements in order, as int64. A
/// result that is shorter than the line has only the first of them, and so is a top-k.
///
/// NaN is greater than every number, and the two zeros are equal. Equal keys keep their order,
/// whether the sort ascends or descends.
struct Sort {
  int64_t axis = 0;
  bool descending = false;

  Type result_type(std::string_view caller, const Type& keys, int64_t count) const;
  /// Throws unless `result` is what some count gives.
  void check(std::string_view caller, const Type& keys, const Type& result) const;

  static void fields(auto& self, auto visit) {
    visit("axis", self.axis);
    visit("descending", self.descending);
  }
};

}  // namespace tarry::graph
