#include "inspection/user_lines.h"

#include <algorithm>
#include <utility>

#include <fmt/format.h>

namespace tarry::inspection {

void UserLines::add(const proto::Origin& origin, uint32_t node) {
  if (std::cmp_greater_equal(node, origin.node_lines_size())) return;
  const uint32_t number = origin.node_lines(static_cast<int>(node));
  if (number == 0 || std::cmp_greater(number, origin.lines_size())) return;
  const proto::Line& line = origin.lines(static_cast<int>(number) - 1);
  std::string text = printable(
      fmt::format("{}:{}{}", line.file(), line.line(), line.is_backward() ? " (backward)" : ""));
  if (std::ranges::find(lines_, text) == lines_.end()) lines_.push_back(std::move(text));
}

void UserLines::add(const proto::Origin& origin, const proto::Executable::Step& step) {
  for (const uint32_t node : step.nodes()) add(origin, node);
}

std::string lines_text(const Json& lines) {
  constexpr size_t kMostShown = 3;
  std::vector<std::string> shown;
  for (size_t i = 0; i < std::min(lines.size(), kMostShown); ++i) {
    const std::string line = lines[i];
    shown.push_back(line.substr(line.rfind('/') + 1));
  }
  if (lines.size() > kMostShown) shown.push_back(fmt::format("{} more", lines.size() - kMostShown));
  return fmt::to_string(fmt::join(shown, ", "));
}

}  // namespace tarry::inspection
