#pragma once

#include <array>

#include "graph/collective.h"
#include "graph/dtype_table.h"
#include "graph/op_table.h"

namespace tarry::oracle {

/// An elementwise primitive on one element. `from` is the dtype that it computes on. A float result
/// keeps double precision.
graph::Word compute(graph::Op op, Dtype from, Dtype to, const std::array<graph::Word, 3>& operands);

/// What a collective does to an element, as an op on that element twice. To the interpreter there
/// are two ranks, which hold the same values.
graph::Op combiner_of(const graph::Collective& form);

}  // namespace tarry::oracle
