// A call of a matmul or a convolution may hold 16-bit values in buffers of float32. It then rounds
// those operands as it reads them, or its result as it writes it, which saves a conversion's pass
// over memory. The attributes "operands_as" and "result_as" name the 16-bit dtype.
#pragma once

#include "graph/call.h"

namespace tarry::graph {

/// Lets one of the first two operands, which is of 16-bit floats, be stored in float32.
void widen_operand(Call& call, size_t operand);
void widen_result(Call& call);

/// The call that it stands for: without those attributes, and with the dtypes that it computes on.
Call as_computed(Call call);

}  // namespace tarry::graph
