#pragma once

#include "graph/attention.h"
#include "graph/attributes.h"
#include "graph/collective.h"
#include "graph/convolution.h"
#include "graph/op_table.h"
#include "graph/routine.h"
#include "graph/scan.h"
#include "graph/sort.h"

namespace tarry::graph {

/// Calls `visit` with a default value of the type of `op`'s attributes.
template <typename Visit>
auto with_attributes_of(Op op, Visit visit) {
  if (op == Op::Constant) return visit(ConstantAttributes());
  if (op == Op::Offset) return visit(OffsetAttributes());
  // clang-format off
  switch (info(op).kind) {
    case Kind::Strided:     return visit(StridedAttributes());
    case Kind::Indexed:     return visit(IndexedAttributes());
    case Kind::Matmul:      return visit(Precision());
    case Kind::Convolution: return visit(Convolution());
    case Kind::Attention:   return visit(Attention());
    case Kind::Sort:        return visit(Sort());
    case Kind::Scan:        return visit(Scan());
    case Kind::Routine:     return visit(Routine());
    case Kind::Collective:  return visit(Collective());
    case Kind::Reduction:   return visit(ReductionAttributes());
    default:                return visit(NoAttributes());
  }
  // clang-format on
}

}  // namespace tarry::graph
