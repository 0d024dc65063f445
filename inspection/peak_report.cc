#include "inspection/peak_report.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <tuple>

#include "executable/footprint.h"
#include "graph/fail.h"
#include "inspection/user_lines.h"

namespace tarry::inspection {
namespace {

using Message = proto::Executable;

constexpr size_t kMostRows = 12;

/// Values are alike if they have the same kind, type and lines, as those of each layer do.
class Groups {
 public:
  void add(std::string_view kind, std::string type, int64_t bytes, const UserLines& lines,
           const std::string& name = "") {
    Group& group = groups_[{kind, std::move(type), lines.all()}];
    if (group.count++ == 0) group.first_name = name;
    group.bytes += bytes;
  }

  Json json() const {
    std::vector<Json> rows;
    rows.reserve(groups_.size());
    for (const auto& [key, group] : groups_) {
      const auto& [kind, type, lines] = key;
      rows.push_back({{"kind", kind},
                      {"type", type},
                      {"count", group.count},
                      {"bytes", group.bytes},
                      {"first_name", group.first_name},
                      {"lines", lines}});
    }
    std::ranges::sort(rows, std::greater(),
                      [](const Json& row) { return row["bytes"].get<int64_t>(); });
    return rows;
  }

 private:
  struct Group {
    int64_t count = 0;
    int64_t bytes = 0;
    std::string first_name;
  };

  std::map<std::tuple<std::string_view, std::string, std::vector<std::string>>, Group> groups_;
};

uint32_t fullest_step(const Message& executable) {
  std::vector<int64_t> bytes(executable.steps_size() + 1);
  for (const Message::Temporary& value : executable.temporaries()) {
    bytes.at(value.first_step()) += value.bytes();
    bytes.at(value.last_step() + 1) -= value.bytes();
  }
  std::partial_sum(bytes.begin(), bytes.end(), bytes.begin());
  return std::ranges::max_element(bytes) - bytes.begin();
}

/// Empty if an earlier format left it out.
std::string type_of(const Message::Temporary& value) {
  const std::optional<Dtype> dtype = graph::dtype_named(value.dtype());
  if (!dtype) return "";
  return fmt::format("{}[{}]", graph::info(*dtype).short_name, fmt::join(value.sizes(), ","));
}

}  // namespace

Json alive_at_peak(const graph::Graph& graph, const proto::Origin& origin,
                   const Message& executable) {
  Groups groups;
  for (int i = 0; i < executable.inputs_size(); ++i) {
    groups.add("input", type_text(graph.type(graph.inputs()[i].node)), executable.inputs(i).bytes(),
               {}, input_name(origin, i));
  }
  for (int i = 0; i < executable.outputs_size(); ++i) {
    if (executable.outputs(i).has_donor()) continue;
    const graph::NodeId node = graph.outputs()[i].node;
    UserLines lines;
    lines.add(origin, node);
    groups.add("output", type_text(graph.type(node)), executable.outputs(i).bytes(), lines);
  }
  const uint32_t peak = fullest_step(executable);
  for (const Message::Temporary& value : executable.temporaries()) {
    if (value.first_step() > peak || value.last_step() < peak) continue;
    UserLines lines;
    lines.add(origin, executable.steps(static_cast<int>(value.first_step())));
    groups.add("temporary", type_of(value), value.bytes(), lines);
  }
  return groups.json();
}

std::vector<Row> alive_rows(const Json& alive) {
  std::vector<Row> rows = {{"size", "count", "kind", "type", "from"}};
  int64_t other_bytes = 0;
  int64_t other_count = 0;
  for (const Json& group : alive) {
    if (rows.size() > kMostRows) {
      other_bytes += group["bytes"].get<int64_t>();
      other_count += group["count"].get<int64_t>();
      continue;
    }
    const std::string name = group["first_name"];
    rows.push_back({bytes_text(group["bytes"]), group["count"].dump(), group["kind"], group["type"],
                    name.empty() ? lines_text(group["lines"])
                                 : name + (group["count"] > 1 ? " and others" : "")});
  }
  if (other_count > 0)
    rows.push_back({bytes_text(other_bytes), std::to_string(other_count), "the rest", "", ""});
  return rows;
}

std::string peak_report(const graph::Graph& graph, const proto::Origin& origin,
                        const Message& executable, int64_t allocated, int64_t workspace) {
  int64_t inputs = 0;
  for (const Message::Input& input : executable.inputs()) inputs += input.bytes();
  const int64_t least = allocated + footprint_of(executable) + workspace;
  return fmt::format(
      "The step needs {} at its peak: {} of inputs, {} of new outputs, an arena of {}, and {} of "
      "tensors that it does not use. The least limit that it runs in is {} bytes. Of its own, "
      "these are then alive:\n{}",
      bytes_text(least), bytes_text(inputs), bytes_text(new_output_bytes(executable)),
      bytes_text(executable.arena_bytes() + workspace),
      bytes_text(std::max<int64_t>(allocated - inputs, 0)), least,
      table_text(alive_rows(alive_at_peak(graph, origin, executable)), "  "));
}

}  // namespace tarry::inspection
