#include "runtime/frame.h"

#include "graph/graph_proto.h"

namespace tarry::runtime {

Binding Binding::of(const proto::Executable& executable,
                    const proto::Executable::Argument& argument) {
  using Argument = proto::Executable::Argument;
  const uint32_t first_output = kFirstInputWord + executable.inputs_size();
  const uint32_t first_scalar = first_output + executable.outputs_size();
  switch (argument.value_case()) {
    case Argument::kScalar:
      return {.word = first_scalar + argument.scalar()};
    case Argument::kInput:
      return {.word = kFirstInputWord + argument.input()};
    case Argument::kOutput:
      return {.word = first_output + argument.output(), .plus = argument.plus()};
    case Argument::kArenaOffset:
      return {.word = kArenaWord, .plus = argument.arena_offset()};
    default:
      return {.plus = argument.constant()};
  }
}

std::vector<TensorBinding> TensorBinding::of(const proto::Executable& executable,
                                             const proto::Executable::CustomCall& call) {
  std::vector<TensorBinding> bindings;
  for (const auto* tensors : {&call.operands(), &call.results()}) {
    for (const proto::Executable::Tensor& tensor : *tensors) {
      bindings.push_back({.buffer = Binding::of(executable, tensor.buffer()),
                          .offset = Binding::of(executable, tensor.moving_offset()),
                          .element_bytes = graph::info(graph::stored_dtype(tensor.dtype())).bytes});
      bindings.back().offset.plus += tensor.offset();
    }
  }
  return bindings;
}

}  // namespace tarry::runtime
