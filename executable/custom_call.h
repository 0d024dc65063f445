#pragma once

#include "executable/executable.pb.h"
#include "graph/call.h"

namespace tarry {

/// With no buffer yet.
proto::Executable::Tensor stored_tensor(Dtype dtype, const graph::Layout& layout);

/// The step without its addresses. Throws if a dtype, a layout or an attribute is malformed.
graph::Call call_of(const proto::Executable::CustomCall& step);

}  // namespace tarry
