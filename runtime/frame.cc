#include "runtime/frame.h"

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
    case Argument::kCheck:
      return {.word = kStatusesWord, .plus = argument.check() * int64_t{sizeof(graph::Word)}};
    default:
      return {.plus = argument.constant()};
  }
}

}  // namespace tarry::runtime
