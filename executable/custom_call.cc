#include "executable/custom_call.h"

#include "graph/fail.h"
#include "graph/graph_proto.h"

namespace tarry {
namespace {

using Stored = proto::Executable::Tensor;

graph::Call::Buffer buffer_of(const Stored& tensor) {
  const graph::Layout layout{.sizes = graph::as_span(tensor.sizes()),
                             .strides = graph::as_span(tensor.strides()),
                             .offset = tensor.offset()};
  graph::check_sizes("custom_call", layout.sizes);
  if (layout.strides.size() != layout.rank())
    fail("custom_call: the sizes {} and the strides {} differ in rank", layout.sizes,
         layout.strides);
  auto buffer = graph::Call::Buffer::strided(graph::stored_dtype(tensor.dtype()), layout,
                                             tensor.moving_multiple());
  buffer.is_tied = tensor.tied();
  return buffer;
}

}  // namespace

Stored stored_tensor(Dtype dtype, const graph::Layout& layout) {
  Stored tensor;
  tensor.set_dtype(std::string(graph::info(dtype).name));
  tensor.mutable_sizes()->Add(layout.sizes.begin(), layout.sizes.end());
  tensor.mutable_strides()->Add(layout.strides.begin(), layout.strides.end());
  tensor.set_offset(layout.offset);
  return tensor;
}

graph::Call call_of(const proto::Executable::CustomCall& step) {
  graph::Call call{.name = step.name(), .attributes = graph::from_proto(step.attributes())};
  for (const Stored& operand : step.operands()) call.operands.push_back(buffer_of(operand));
  for (const Stored& result : step.results()) call.results.push_back(buffer_of(result));
  return call;
}

}  // namespace tarry
