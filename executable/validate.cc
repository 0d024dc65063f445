#include "executable/validate.h"

#include <algorithm>

#include "executable/custom_call.h"
#include "executable/upgrade.h"
#include "graph/fail.h"

namespace tarry::cache {
namespace {

using Message = proto::Executable;

void check_below(const char* noun, int64_t number, int64_t count) {
  if (number < 0 || number >= count) fail("its executable names {} {} of {}", noun, number, count);
}

bool has_signature_of(const Message& executable, const graph::Graph& graph) {
  uint32_t scalars = 0;
  for (graph::NodeId id = 0; id < graph.size(); ++id)
    scalars += graph::is_run_time_argument(graph.node(id).op) ? 1 : 0;
  const auto same_bytes = [&](const auto& buffer, const auto& value) {
    return buffer.bytes() == graph.type(value.node).bytes();
  };
  return executable.scalar_count() == scalars &&
         std::ranges::equal(executable.inputs(), graph.inputs(), same_bytes) &&
         std::ranges::equal(executable.outputs(), graph.outputs(), same_bytes);
}

/// Returns the bytes from there to the end of its buffer, or zero for a number.
int64_t check_argument(const Message& executable, const Message::Argument& argument) {
  const auto room = [](int64_t offset, int64_t bytes) {
    check_below("byte", offset, bytes);
    return bytes - offset;
  };
  switch (argument.value_case()) {
    case Message::Argument::kScalar:
      check_below("scalar", argument.scalar(), executable.scalar_count());
      return 0;
    case Message::Argument::kCheck:
      check_below("check", argument.check(), 0);
      return 0;
    case Message::Argument::kInput:
      check_below("input", argument.input(), executable.inputs_size());
      return executable.inputs(static_cast<int>(argument.input())).bytes();
    case Message::Argument::kOutput:
      check_below("output", argument.output(), executable.outputs_size());
      return room(argument.plus(), executable.outputs(static_cast<int>(argument.output())).bytes());
    case Message::Argument::kArenaOffset:
      return room(argument.arena_offset(), executable.arena_bytes());
    default:
      return 0;
  }
}

void check_launch(const Message& executable, const Message::Launch& launch,
                  const Message::Step* before) {
  check_below("kernel", launch.kernel(), executable.kernels_size());
  for (const auto& argument : launch.arguments()) check_argument(executable, argument);
  if (launch.joins_previous() &&
      (before == nullptr || !before->has_launch() || before->launch().kernel() != launch.kernel() ||
       before->launch().arguments_size() != launch.arguments_size())) {
    fail("its executable joins a launch to a step of another kind");
  }
}

void check_steps(const Message& executable) {
  const auto check_all = [&](const auto&... arguments) {
    (check_argument(executable, arguments), ...);
  };
  const Message::Step* before = nullptr;
  int64_t collectives = 0;
  for (const Message::Step& step : executable.steps()) {
    switch (step.kind_case()) {
      case Message::Step::kLaunch:
        check_launch(executable, step.launch(), before);
        break;
      case Message::Step::kCall:
        for (const auto* tensors : {&step.call().operands(), &step.call().results()}) {
          for (const Message::Tensor& each : *tensors)
            check_all(each.buffer(), each.moving_offset());
        }
        call_of(step.call()).check();
        break;
      case Message::Step::kCopy:
        check_below("a copy's byte", std::max<int64_t>(step.copy().bytes(), 0) - 1,
                    std::min(check_argument(executable, step.copy().from()),
                             check_argument(executable, step.copy().to())));
        break;

      case Message::Step::kCollective:
        check_all(step.collective().buffer(), step.collective().tag());
        if (step.collective().has_received()) check_all(step.collective().received());
        ++collectives;
        break;
      case Message::Step::kAwait:
        check_below("collective", step.await().collective(), collectives);
        break;
      default:
        fail("its executable has a step of no known kind");
    }
    before = &step;
  }
}

}  // namespace

void validate(const Message& executable, const graph::Graph& graph) {
  if (executable.format_version() != kExecutableFormatVersion)
    fail("its executable has format version {}", executable.format_version());
  if (!has_signature_of(executable, graph)) fail("its executable is not of its graph");
  if (executable.arena_bytes() < 0) fail("its executable has a negative arena");
  for (const Message::Output& output : executable.outputs()) {
    if (!output.has_donor()) continue;
    check_below("donor", output.donor(), executable.inputs_size());
    if (executable.inputs(static_cast<int>(output.donor())).bytes() != output.bytes())
      fail("its executable has a donor of another size");
  }
  check_steps(executable);
}

}  // namespace tarry::cache
