#include "engine/engine.h"

#include <utility>

#include "engine/dry_values.h"
#include "engine/shortage.h"
#include "engine/watchers.h"
#include "graph/fail.h"
#include "inspection/words.h"

namespace tarry::engine {
namespace {

void check_donation(const Invocation& invocation, const runtime::Executable& executable) {
  const graph::Graph& graph = invocation.graph;
  for (size_t i = 0; i < executable.outputs().size(); ++i) {
    const uint32_t input = graph.outputs()[i].previous;
    if (input == graph::kNone || executable.outputs()[i].donor == input) continue;
    const proto::Origin origin = invocation.origin();
    throw GuardTripped(fmt::format(
        "DonationGuard: at {}, {} of {} is updated in place but not donated: {}",
        inspection::cut_text(origin.cut()), inspection::input_text(origin, input),
        inspection::type_text(graph.type(graph.inputs()[input].node)),
        inspection::reason_for(executable.message().inputs(static_cast<int>(input)).verdict())));
  }
}

}  // namespace

Engine::Engine(runtime::Device& device, std::string name, Setup setup)
    : device_(device), name_(std::move(name)), executables_(device, counts_, std::move(setup)) {
  if (device.capabilities().is_dry) dry_values_ = std::make_shared<DryValues>();
}

std::vector<runtime::BufferRef> Engine::run(const Invocation& invocation) {
  const graph::Graph& graph = invocation.graph;
  const graph::Hash hash = graph.hash();
  const std::scoped_lock lock(mutex_);
  std::shared_ptr<const runtime::Executable> executable = executables_.find(hash, graph);
  if (!executable) executable = executables_.obtain(hash, graph, invocation.origin());
  if (guards().against_lost_buffers > 0) check_donation(invocation, *executable);

  Profiling profiling{.log = step_log()};
  if (profiling.log) profiling.device = name_;
  std::vector<DryValues::ValueRef> host_values;
  if (dry_values_) {
    host_values = dry_values_->of_outputs(invocation, hash);
    if (profiling.log) profiling.dry_origin = std::make_shared<proto::Origin>(invocation.origin());
  }

  std::vector<runtime::BufferRef> outputs;
  try {
    outputs = device_.stream(invocation.stream)
                  .run(executable, invocation.inputs, invocation.scalars, std::move(profiling));
  } catch (const runtime::OutOfMemory& error) {
    report_shortage(error, device_, graph, invocation.origin(), executable->message());
  }
  for (size_t i = 0; i < host_values.size(); ++i)
    outputs[i]->host_value = std::move(host_values[i]);
  counts_.add_run(hash, graph.size(), *executable);
  if (const Card* card = device_.card()) counts_.estimate += executable->estimate(*card);
  return outputs;
}

}  // namespace tarry::engine
