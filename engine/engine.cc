#include "engine/engine.h"

#include <utility>

#include "engine/dry_values.h"
#include "engine/shortage.h"
#include "engine/watchers.h"
#include "graph/fail.h"
#include "inspection/peak_report.h"
#include "inspection/words.h"
#include "support/background.h"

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
    : device_(device),
      name_(std::move(name)),
      most_room_(setup.most_room),
      executables_(device, counts_, std::move(setup)) {
  if (device.capabilities().is_dry) dry_values_ = std::make_shared<DryValues>();
}

std::vector<runtime::BufferRef> Engine::run(const Invocation& invocation) {
  const graph::Hash hash = invocation.graph.hash();
  const std::scoped_lock lock(mutex_);
  // This repeats only if a failed allocation shows that there is less room than was planned for.
  for (int64_t room = device_.allocator().room();;) {
    const int64_t planned = std::min(room, most_room_);
    auto executable = executables_.find_in_memory(hash, invocation.graph, planned);
    // What a new graph leaves to the background must not get ahead of its run.
    const std::shared_ptr<void> hold = executable ? nullptr : Background::hold_back();
    if (!executable)
      executable =
          executables_.load_or_compile(hash, invocation.graph, invocation.origin(), planned);
    try {
      return queue(invocation, hash, executable);
    } catch (const runtime::OutOfMemory& error) {
      // The allocator may have learned that another program holds some of the device.
      const int64_t before = std::exchange(room, device_.allocator().room());
      if (room < before) continue;
      if (guards().against_large_outputs > 0 && executable->scratch_bytes() <= room)
        throw OutputsTooLarge(error.what());
      report_shortage(error, device_, invocation.graph, invocation.origin(), executable->message(),
                      executable->workspace_bytes());
    }
  }
}

std::string Engine::peak_table() {
  const std::scoped_lock lock(mutex_);
  if (!peak_ || peak_->bytes != device_.allocator().stats().peak) return "";
  const inspection::Json alive =
      inspection::alive_at_peak(peak_->graph, peak_->origin, *peak_->executable);
  return fmt::format("The step that was cut by {} then had:\n{}",
                     inspection::cut_text(peak_->origin.cut()),
                     inspection::table_text(inspection::alive_rows(alive), "  "));
}

std::vector<runtime::BufferRef> Engine::queue(
    const Invocation& invocation, const graph::Hash& hash,
    const std::shared_ptr<const runtime::Executable>& executable) {
  if (guards().against_lost_buffers > 0) check_donation(invocation, *executable);

  Profiling profiling{.log = step_log()};
  if (profiling.log) {
    profiling.device = name_;
    profiling.origin = std::make_shared<proto::Origin>(invocation.origin());
    profiling.is_modelled = dry_values_ != nullptr;
  }
  std::vector<DryValues::ValueRef> host_values;
  if (dry_values_) host_values = dry_values_->of_outputs(invocation, hash);
  const runtime::MemoryStats before = device_.allocator().stats();

  std::vector<runtime::BufferRef> outputs =
      device_.stream(invocation.stream)
          .run(executable, invocation.inputs, invocation.scalars, std::move(profiling));
  for (size_t i = 0; i < host_values.size(); ++i)
    outputs[i]->host_value = std::move(host_values[i]);
  if (const int64_t bytes = device_.allocator().stats().peak; bytes > before.peak) {
    peak_ = {.bytes = bytes,
             .graph = invocation.graph,
             .origin = invocation.origin(),
             .executable = executable->shared_message()};
  }
  counts_.add_run(hash, invocation.graph.size(), *executable);
  if (const Card* card = device_.card()) counts_.estimate += executable->estimate(*card);
  return outputs;
}

}  // namespace tarry::engine
