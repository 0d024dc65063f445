#include "inspection/html_report.h"

#include <algorithm>
#include <set>

#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/raw_ostream.h>

#include "graph/fail.h"
#include "inspection/tables.h"

namespace tarry::inspection {
namespace {

constexpr std::string_view kHead = R"(<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<title>Tarry's compile cache</title>
<style>
:root { color-scheme: light dark; --line: #8884; --faint: #888 }
body { font: 15px/1.45 system-ui, sans-serif; max-width: 72rem; margin: 2rem auto; padding: 0 1rem }
h2 { margin-top: 2.5rem; padding-top: 1rem; border-top: 2px solid var(--line) }
table { border-collapse: collapse; margin: .5rem 0; font-variant-numeric: tabular-nums }
th, td { text-align: left; vertical-align: top; padding: .15rem 1.2rem .15rem 0; border-bottom: 1px solid var(--line) }
td:not(:last-child) { white-space: nowrap }
summary { cursor: pointer; font-weight: 600; margin-top: .5rem }
pre, .wide { overflow: auto; max-height: 32rem }
figure { margin: 1rem 0 } figcaption { color: var(--faint) }
svg { width: 100%; height: auto } svg text { font-size: 12px; fill: currentColor }
</style>
)";

/// A table that is longer starts folded.
constexpr size_t kMaxOpenRows = 16;

std::string escaped(std::string_view text) {
  std::string result;
  llvm::raw_string_ostream out(result);
  llvm::printHTMLEscaped(text, out);
  return result;
}

/// A first cell that is among `links`, indented or not, leads to that graph.
std::string table(const std::vector<Row>& rows, bool has_headings,
                  const std::set<std::string>& links = {}) {
  std::string html = "<div class=\"wide\"><table>\n";
  for (const Row& row : rows) {
    html += "<tr>";
    for (const std::string& cell : row) {
      const bool first = &cell == row.data();
      const bool heading = has_headings ? &row == rows.data() : first;
      const std::string hash = llvm::StringRef(cell).ltrim().str();
      const std::string text = first && links.contains(hash)
                                   ? fmt::format("<a href=\"#g{0}\">{0}</a>", escaped(hash))
                                   : escaped(cell);
      html += fmt::format("<{0}>{1}</{0}>", heading ? "th" : "td", text);
    }
    html += "</tr>\n";
  }
  return html + "</table></div>\n";
}

std::string folded(std::string_view title, const std::string& html, bool open) {
  return fmt::format("<details{}><summary>{}</summary>\n{}</details>\n", open ? " open" : "",
                     escaped(title), html);
}

/// Steps run to the right and bytes upward. Each temporary is a box, at its place in the arena.
std::string arena_chart(const Json& entry) {
  constexpr double kLeft = 70;
  constexpr double kTop = 10;
  constexpr double kWidth = 920;
  constexpr double kHeight = 180;
  const Json& memory = entry["memory"];
  const auto bytes = memory["arena_bytes"].get<double>();
  const size_t steps = entry["steps"].size();
  if (memory["temporaries"].empty()) return "<p>It needs no arena.</p>\n";

  const double step_width = kWidth / static_cast<double>(steps);
  std::string svg =
      R"(<figure><svg viewBox="0 0 1000 215" role="img" aria-label="The arena over time">)";
  for (const Json& value : memory["temporaries"]) {
    const int first = value["first_step"];
    const int last = value["last_step"];
    const double height = std::max(1.0, kHeight * value["bytes"].get<double>() / bytes);
    svg += fmt::format(
        R"svg(<rect x="{:.1f}" y="{:.1f}" width="{:.1f}" height="{:.1f}" fill="hsl({} 55% 55%)"><title>{}, from step {} to {}</title></rect>)svg",
        kLeft + first * step_width,
        kTop + kHeight - kHeight * value["offset"].get<double>() / bytes - height,
        (last - first + 1) * step_width, height, 150 + first * 47 % 130, bytes_text(value["bytes"]),
        first, last);
  }
  svg += fmt::format(R"(<path d="M{0} {1}V{2}H{3}" fill="none" stroke="currentColor"/>)", kLeft,
                     kTop, kTop + kHeight, kLeft + kWidth);
  const auto label = [&](double x, double y, std::string_view anchor, std::string_view text) {
    svg += fmt::format(R"(<text x="{}" y="{}" text-anchor="{}">{}</text>)", x, y, anchor, text);
  };
  label(kLeft - 6, kTop + 10, "end", bytes_text(memory["arena_bytes"]));
  label(kLeft - 6, kTop + kHeight, "end", "0");
  label(kLeft, kTop + kHeight + 18, "start", "step 0");
  label(kLeft + kWidth, kTop + kHeight + 18, "end", fmt::format("step {}", steps - 1));
  return svg +
         "</svg><figcaption>The arena over time. Each box is a temporary.</figcaption></figure>\n";
}

std::string graph_section(const ReportedGraph& graph) {
  const Json& entry = graph.description;
  std::string html =
      fmt::format("<h2 id=\"g{0}\">Graph {0}</h2>\n", short_hash(entry["hash"].get<std::string>()));
  html += table(overview_rows(entry), /*has_headings=*/false) + arena_chart(entry);
  for (const auto& [title, rows] : sections_of(entry)) {
    if (rows.size() == 1) continue;
    html += folded(fmt::format("{} ({})", title, rows.size() - 1),
                   table(rows, /*has_headings=*/true), rows.size() <= kMaxOpenRows);
  }
  return html + folded("The graph", "<pre>" + escaped(graph.text) + "</pre>\n", /*open=*/false);
}

}  // namespace

std::string html_report(const std::string& folder, const Json& entries,
                        const std::vector<ReportedGraph>& graphs) {
  std::set<std::string> shown;
  for (const ReportedGraph& graph : graphs)
    shown.insert(short_hash(graph.description["hash"].get<std::string>()));
  std::string html(kHead);
  html +=
      fmt::format("<h1>Tarry's compile cache</h1>\n<p>{} in <code>{}</code>.{}</p>\n",
                  count_text(std::ssize(entries), "graph", "graphs"), escaped(printable(folder)),
                  graphs.size() < entries.size()
                      ? fmt::format(" The {} most recently used are shown whole.", graphs.size())
                      : "");
  html += table(listing_rows(entries), /*has_headings=*/true, shown);
  for (const ReportedGraph& graph : graphs) html += graph_section(graph);
  return html + "</html>\n";
}

}  // namespace tarry::inspection
