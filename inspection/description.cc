#include "inspection/description.h"

#include <set>
#include <utility>

#include <fmt/chrono.h>

#include "executable/footprint.h"
#include "executable/step_cost.h"
#include "graph/fail.h"
#include "inspection/breakdown.h"
#include "inspection/peak_report.h"
#include "inspection/recomputation.h"

namespace tarry::inspection {
namespace {

using Message = proto::Executable;
using cache::Entry;

Json inputs_of(const Entry& entry) {
  std::set<size_t> donors;
  for (const Message::Output& output : entry.executable.outputs()) {
    if (output.has_donor()) donors.insert(output.donor());
  }
  Json inputs = Json::array();
  for (const Message::Input& input : entry.executable.inputs()) {
    const size_t number = inputs.size();
    inputs.push_back(
        {{"input", number},
         {"name", input_name(entry.request.origin, number)},
         {"type", type_text(entry.request.graph.type(entry.request.graph.inputs()[number].node))},
         {"bytes", input.bytes()},
         {"donated", donors.contains(number)},
         {"verdict", input.verdict()},
         {"reason", reason_for(input.verdict())}});
  }
  return inputs;
}

Json outputs_of(const Entry& entry) {
  const graph::Graph& graph = entry.request.graph;
  Json outputs = Json::array();
  for (const Message::Output& output : entry.executable.outputs()) {
    const graph::Output& stored = graph.outputs()[outputs.size()];
    outputs.push_back(
        {{"output", outputs.size()},
         {"op", graph::info(graph.node(stored.node).op).name},
         {"type", type_text(graph.type(stored.node))},
         {"bytes", output.bytes()},
         {"updates", stored.previous == graph::kNone ? Json() : Json(stored.previous)},
         {"donor", output.has_donor() ? Json(output.donor()) : Json()}});
  }
  return outputs;
}

std::string buffer_text(const Entry& entry, const Message::Argument& buffer) {
  if (buffer.has_input()) return input_text(entry.request.origin, buffer.input());
  if (buffer.plus() != 0) return fmt::format("output {} at {}", buffer.output(), buffer.plus());
  if (buffer.has_output()) return fmt::format("output {}", buffer.output());
  return fmt::format("the arena at {}", buffer.arena_offset());
}

void add_steps(const Entry& entry, Json& description) {
  const Message& executable = entry.executable;
  Json kernels = Json::array();
  for (const Message::Kernel& kernel : executable.kernels()) {
    kernels.push_back({{"hash", kernel.hash()},
                       {"name", kernel.name()},
                       {"ops", kernel.ops()},
                       {"general", kernel.general()},
                       {"launches", 0},
                       {"code_bytes", kernel.code().size()}});
  }
  Json steps = Json::array();
  Json copies = Json::array();
  for (const Message::Step& step : executable.steps()) {
    if (step.has_launch()) {
      Json& launches = kernels.at(step.launch().kernel())["launches"];
      launches = launches.get<int64_t>() + 1;
    }
    if (step.has_copy()) {
      copies.push_back({{"step", steps.size()},
                        {"bytes", step.copy().bytes()},
                        {"from", buffer_text(entry, step.copy().from())},
                        {"to", buffer_text(entry, step.copy().to())}});
    }
    steps.push_back(step_text(executable, static_cast<int>(steps.size())));
  }
  description["copies"] = std::move(copies);
  description["kernels"] = std::move(kernels);
  description["steps"] = std::move(steps);
}

Json memory_of(const Entry& entry) {
  const Message& executable = entry.executable;
  int64_t inputs = 0;
  const int64_t new_outputs = new_output_bytes(executable);
  for (const Message::Input& input : executable.inputs()) inputs += input.bytes();

  Json temporaries = Json::array();
  for (const Message::Temporary& value : executable.temporaries()) {
    temporaries.push_back({{"offset", value.offset()},
                           {"bytes", value.bytes()},
                           {"first_step", value.first_step()},
                           {"last_step", value.last_step()}});
  }
  return {{"input_bytes", inputs},
          {"new_output_bytes", new_outputs},
          {"arena_bytes", executable.arena_bytes()},
          {"peak_bytes", inputs + new_outputs + executable.arena_bytes()},
          {"alive_at_peak", alive_at_peak(entry.request.graph, entry.request.origin, executable)},
          {"temporaries", std::move(temporaries)}};
}

/// An entry of an earlier format has none.
bool has_byte_counts(const Message& executable) {
  return executable.kernels().empty() ||
         std::ranges::any_of(executable.steps(), [](const Message::Step& step) {
           return step.launch().written_bytes() > 0;
         });
}

Json model_of(const Entry& entry, const Card& card) {
  Breakdown breakdown;
  breakdown.add({.executable = std::make_shared<Message>(entry.executable),
                 .device = printable(card.name),
                 .steps = modelled_times(entry.executable, card),
                 .origin = std::make_shared<proto::Origin>(entry.request.origin)});
  Json model = describe(estimate_of(entry.executable, card));
  model["card"] = printable(card.name);
  model["breakdown"] = breakdown.json();
  return model;
}

}  // namespace

Json describe(const cache::Listed& listed) {
  const proto::Summary& summary = listed.summary;
  return {{"hash", listed.key},
          {"graph_hash", summary.graph_hash()},
          {"outline", summary.outline().empty() ? summary.graph_hash() : summary.outline()},
          {"target", summary.recipe().processor()},
          {"alias_count", summary.alias_count()},
          {"alias_bytes", summary.alias_bytes()},
          {"bytes", listed.bytes},
          {"node_count", summary.node_count()},
          {"kernel_count", summary.kernel_count()},
          {"arena_bytes", summary.arena_bytes()},
          {"compile_seconds", summary.compile_seconds()},
          {"donation", summary.recipe().donate()},
          {"memory_budget", summary.recipe().memory_budget()},
          {"this_build", summary.recipe().build() == cache::kBuildId},
          {"last_used", fmt::format("{:%FT%TZ}", fmt::gmtime(listed.used_at / 1'000'000'000))},
          {"cut", cut_text(summary.cut())}};
}

Json describe(const cache::Listed& listed, const Entry& entry, const std::optional<Card>& card) {
  Json description = describe(listed);
  description["inputs"] = inputs_of(entry);
  description["outputs"] = outputs_of(entry);
  add_steps(entry, description);
  description["memory"] = memory_of(entry);
  if (entry.executable.unlimited_bytes() > 0 ||
      std::ranges::any_of(entry.executable.steps(), &proto::Executable::Step::recomputes))
    description["recomputation"] = recomputation_of(entry.request.origin, entry.executable);
  if (card && has_byte_counts(entry.executable)) description["estimate"] = model_of(entry, *card);
  return description;
}

Json describe(const metrics::Estimate& estimate) {
  return {{"launches", estimate.launches},
          {"kernel_bytes", estimate.kernel_bytes},
          {"library_bytes", estimate.library_bytes},
          {"collective_bytes", estimate.collective_bytes},
          {"hidden_collective_bytes", estimate.hidden_collective_bytes},
          {"flops", estimate.flops},
          {"seconds", estimate.seconds}};
}

}  // namespace tarry::inspection
