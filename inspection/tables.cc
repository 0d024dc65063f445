#include "inspection/tables.h"

#include <algorithm>
#include <map>
#include <span>

#include <fmt/format.h>

#include "inspection/breakdown.h"
#include "inspection/peak_report.h"
#include "inspection/recomputation.h"

namespace tarry::inspection {
namespace {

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

std::string estimate_text(const Json& estimate) {
  std::string text = fmt::format(
      "{} on {}, by a model and not measured: {}, {} moved by kernels and {} by libraries",
      seconds_text(estimate["seconds"]), estimate["card"].get<std::string>(),
      count_text(estimate["launches"], "launch", "launches"), size(estimate["kernel_bytes"]),
      size(estimate["library_bytes"]));
  for (const auto& [dtype, flops] : estimate["flops"].items())
    text += fmt::format(", {} in {}", flops_text(flops), dtype);
  return text;
}

}  // namespace

std::vector<Row> listing_rows(const Json& entries) {
  std::vector<Row> rows = {
      {"hash", "target", "ops", "kernels", "aliases", "size", "last used", "cut by"}};
  // Each group stands where its most recent graph would.
  std::vector<std::vector<const Json*>> groups;
  std::map<Json, size_t> places;
  for (const Json& entry : entries) {
    const Json kind = {entry["outline"], entry["target"], entry["this_build"], entry["donation"],
                       entry["memory_budget"]};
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
  std::vector<Row> rows = {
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
  if (entry.contains("recomputation")) {
    const Json& recomputation = entry["recomputation"];
    rows.push_back({recomputation["unlimited_bytes"] > 0 ? "Under a limit" : "To save memory",
                    recomputation_text(recomputation)});
  }
  if (entry.contains("estimate")) rows.push_back({"Time", estimate_text(entry["estimate"])});
  return rows;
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
  const Section alive{.title = "Alive at the peak",
                      .rows = alive_rows(entry["memory"]["alive_at_peak"])};
  std::vector sections = {aliases, kept, outputs, copies, kernels, alive, plan};
  if (entry.contains("recomputation")) {
    sections.insert(sections.begin(),
                    {.title = "Recomputed", .rows = recomputation_rows(entry["recomputation"])});
  }
  if (entry.contains("estimate")) {
    sections.insert(sections.begin(), {.title = "Modelled time, by kernel",
                                       .rows = breakdown_rows(entry["estimate"]["breakdown"])});
  }
  return sections;
}

}  // namespace tarry::inspection
