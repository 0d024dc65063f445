#include "inspection/description.h"

#include <algorithm>
#include <map>

#include <fmt/chrono.h>

#include "graph/fail.h"

namespace tarry::inspection {
namespace {

using Message = proto::Executable;
using runtime::cache::Entry;

Json inputs_of(const Entry& entry) {
  Json inputs = Json::array();
  for (const Message::Input& input : entry.executable.inputs()) {
    const size_t number = inputs.size();
    inputs.push_back(
        {{"input", number},
         {"name", input_name(entry.request.origin, number)},
         {"type", type_text(entry.request.graph.type(entry.request.graph.inputs()[number].node))},
         {"bytes", input.bytes()},
         {"donated", input.verdict().starts_with("donated")},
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

Json memory_of(const Message& executable) {
  int64_t inputs = 0;
  int64_t new_outputs = 0;
  for (const Message::Input& input : executable.inputs()) inputs += input.bytes();
  for (const Message::Output& output : executable.outputs())
    new_outputs += output.has_donor() ? 0 : output.bytes();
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
          {"temporaries", std::move(temporaries)}};
}

std::string number(const Json& value) { return value.dump(); }
std::string size(const Json& bytes) { return bytes_text(bytes.get<int64_t>()); }

std::string named_input(const Json& entry, const Json& input) {
  if (input.is_null()) return "";
  const std::string name = entry["inputs"].at(input.get<size_t>())["name"];
  return "input " + number(input) + (name.empty() ? "" : " (" + name + ")");
}

Row listing_row(const Json& entry) {
  return {short_hash(entry["hash"].get<std::string>()),
          entry["target"].get<std::string>() + (entry["this_build"] ? "" : " (other build)"),
          number(entry["node_count"]),
          number(entry["kernel_count"]),
          number(entry["alias_count"]),
          size(entry["bytes"]),
          entry["last_used"],
          entry["cut"]};
}

}  // namespace

std::string reason_for(const std::string& verdict) {
  static const std::map<std::string, std::string> reasons = {
      {"donated_to_itself", "it holds its own next value"},
      {"donated_by_data_flow", "it holds an output that is computed from it"},
      {"donated_by_size", "it holds an unrelated output of its size"},
      {"still_reachable", "a tensor, a view or a saved activation still holds it"},
      {"donation_off", "donation is off (TARRY_DONATE=0)"},
      {"no_output_left", "no output of its size is left to take it"},
      {"would_need_copy", "it is still read after the output of its size is written"},
  };
  const auto found = reasons.find(verdict);
  return found != reasons.end() ? found->second : printable(verdict);
}

Json describe(const runtime::cache::Listed& listed) {
  const proto::Summary& summary = listed.summary;
  return {{"hash", listed.file.key()},
          {"graph_hash", summary.graph_hash()},
          {"outline", summary.outline().empty() ? summary.graph_hash() : summary.outline()},
          {"target", summary.recipe().processor()},
          {"alias_count", summary.alias_count()},
          {"alias_bytes", summary.alias_bytes()},
          {"bytes", listed.file.bytes},
          {"node_count", summary.node_count()},
          {"kernel_count", summary.kernel_count()},
          {"arena_bytes", summary.arena_bytes()},
          {"compile_seconds", summary.compile_seconds()},
          {"donation", summary.recipe().donate()},
          {"this_build", summary.recipe().build() == runtime::cache::kBuildId},
          {"last_used", fmt::format("{:%FT%TZ}", fmt::gmtime(listed.file.used_at / 1'000'000'000))},
          {"cut", cut_text(summary.cut())}};
}

Json describe(const runtime::cache::File& file, const Entry& entry) {
  Json description = describe({.file = file, .summary = entry.summary()});
  description["inputs"] = inputs_of(entry);
  description["outputs"] = outputs_of(entry);
  add_steps(entry, description);
  description["memory"] = memory_of(entry.executable);
  return description;
}

std::vector<Row> listing_rows(const Json& entries) {
  std::vector<Row> rows = {
      {"hash", "target", "ops", "kernels", "aliases", "size", "last used", "cut by"}};
  // Each group stands where its most recent graph would.
  std::vector<std::vector<const Json*>> groups;
  std::map<Json, size_t> places;
  for (const Json& entry : entries) {
    const Json kind = {entry["outline"], entry["target"], entry["this_build"], entry["donation"]};
    const auto [place, is_new] = places.try_emplace(kind, groups.size());
    if (is_new) groups.emplace_back();
    groups[place->second].push_back(&entry);
  }
  for (const auto& group : groups) {
    constexpr size_t kShown = 4;
    for (const Json* entry : std::span(group).first(std::min(group.size(), kShown))) {
      rows.push_back(listing_row(*entry));
      if (entry != group.front()) rows.back()[0].insert(0, "  ");
    }
    if (group.size() == 1) continue;
    rows.emplace_back(rows.front().size());
    rows.back().back() = fmt::format("{} graphs that differ only in sizes{}", group.size(),
                                     group.size() > kShown ? "; --json lists them all" : "");
  }
  return rows;
}

std::vector<Row> overview_rows(const Json& entry) {
  const Json& memory = entry["memory"];
  return {
      {"Hash", entry["hash"]},
      {"Cut by", entry["cut"]},
      {"Compiled", fmt::format("for {} in {}{}", entry["target"].get<std::string>(),
                               seconds_text(entry["compile_seconds"]),
                               entry["this_build"] ? "" : ", by another build of Tarry")},
      {"Work", fmt::format("{} in {}, with {}", count_text(entry["node_count"], "op", "ops"),
                           count_text(std::ssize(entry["steps"]), "step", "steps"),
                           count_text(entry["kernel_count"], "kernel", "kernels"))},
      {"Donated", fmt::format("{} in {}", size(entry["alias_bytes"]),
                              count_text(entry["alias_count"], "alias", "aliases"))},
      {"Memory", fmt::format("{} at the peak: {} of inputs, {} of new outputs and an arena of {}",
                             size(memory["peak_bytes"]), size(memory["input_bytes"]),
                             size(memory["new_output_bytes"]), size(memory["arena_bytes"]))}};
}

std::vector<Section> sections_of(const Json& entry) {
  Section aliases{.title = "Aliases", .rows = {{"input", "type", "size", "output", "why"}}};
  Section outputs{.title = "Outputs in new buffers",
                  .rows = {{"output", "type", "size", "last op", "replaces"}}};
  for (const Json& output : entry["outputs"]) {
    const std::string name = "output " + number(output["output"]);
    if (output["donor"].is_null()) {
      outputs.rows.push_back({name, output["type"], size(output["bytes"]), output["op"],
                              named_input(entry, output["updates"])});
    } else {
      const Json& input = entry["inputs"].at(output["donor"].get<size_t>());
      aliases.rows.push_back({named_input(entry, output["donor"]), input["type"],
                              size(output["bytes"]), name, input["reason"]});
    }
  }
  Section kept{.title = "Inputs not donated", .rows = {{"input", "type", "size", "why"}}};
  for (const Json& input : entry["inputs"]) {
    if (input["donated"]) continue;
    kept.rows.push_back(
        {named_input(entry, input["input"]), input["type"], size(input["bytes"]), input["reason"]});
  }
  Section copies{.title = "Copies", .rows = {{"step", "size", "from", "to"}}};
  for (const Json& copy : entry["copies"]) {
    copies.rows.push_back({number(copy["step"]), size(copy["bytes"]), copy["from"], copy["to"]});
  }
  Section kernels{.title = "Kernels", .rows = {{"kernel", "launches", "fused ops"}}};
  for (const Json& kernel : entry["kernels"]) {
    kernels.rows.push_back(
        {short_hash(kernel["hash"].get<std::string>()), number(kernel["launches"]),
         kernel["ops"].get<std::string>() + (kernel["general"] ? " (for any size)" : "")});
  }

  std::vector<int64_t> change(entry["steps"].size() + 1);
  for (const Json& value : entry["memory"]["temporaries"]) {
    change.at(value["first_step"]) += value["bytes"].get<int64_t>();
    change.at(value["last_step"].get<size_t>() + 1) -= value["bytes"].get<int64_t>();
  }
  Section plan{.title = "Steps and their memory", .rows = {{"step", "arena in use", "work"}}};
  int64_t in_use = 0;
  for (size_t step = 0; step < entry["steps"].size(); ++step) {
    plan.rows.push_back(
        {std::to_string(step), bytes_text(in_use += change[step]), entry["steps"][step]});
  }
  return {aliases, kept, outputs, copies, kernels, plan};
}

}  // namespace tarry::inspection
