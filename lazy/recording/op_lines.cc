#include "lazy/recording/op_lines.h"

#include <string_view>
#include <tuple>

#include "lazy/recording/cut_site.h"
#include "lazy/recording/recording.h"
#include "support/call_stack.h"

namespace tarry::lazy {
namespace {

/// Far more than the ops of a forward pass.
constexpr size_t kMaxForwardLines = size_t{1} << 18;

constinit thread_local const OpLineScope* innermost = nullptr;
/// An autograd node is made just after its op is recorded.
constinit thread_local OpLine last_noted;

ForwardLines& lines_of_nodes() {
  thread_local ForwardLines lines;
  return lines;
}

}  // namespace

OpLineScope::OpLineScope(OpLine line) : line_(line), outer_(std::exchange(innermost, this)) {}
OpLineScope::~OpLineScope() { innermost = outer_; }

OpLine OpLineScope::current() {
  if (innermost != nullptr) return innermost->line_;
  // A front end in another language gives its own lines.
  if (CutSite::locate_op != nullptr) return {};
  const SourceLine caller = calling_line();
  return {.file = caller.file, .line = caller.line};
}

void ForwardLines::add(uint64_t number, OpLine line) {
  lines_.try_emplace(number, line);
  if (lines_.size() > kMaxForwardLines) lines_.erase(lines_.begin());
}

std::optional<OpLine> ForwardLines::backward_from(uint64_t number) const {
  const auto found = lines_.lower_bound(number);
  if (found == lines_.end()) return std::nullopt;
  return OpLine{.file = found->second.file, .line = found->second.line, .is_backward = true};
}

void remember_line_of_node(uint64_t sequence) {
  if (last_noted.line != 0 && OpLines::are_wanted()) lines_of_nodes().add(sequence, last_noted);
}

std::optional<OpLine> line_of_node(uint64_t sequence) {
  return last_noted.line != 0 && OpLines::are_wanted() ? lines_of_nodes().backward_from(sequence)
                                                       : std::nullopt;
}

std::atomic<int>& OpLines::count() {
  static constinit std::atomic<int> alive = 0;
  return alive;
}

void OpLines::note(Recording& recording) {
  if (std::exchange(epoch_, recording.epoch()) != recording.epoch()) starts_.clear();
  const OpLine line = OpLineScope::current();
  if (line.line != 0) last_noted = line;
  if (starts_.empty() || starts_.back().second != line)
    starts_.emplace_back(recording.tape().size(), line);
}

void OpLines::add_to(proto::Origin& origin, const Recording& recording) const {
  if (epoch_ != recording.epoch()) return;
  std::map<std::tuple<std::string_view, uint32_t, bool>, uint32_t> numbers;
  const auto number_of = [&](const OpLine& line) -> uint32_t {
    if (line.line == 0) return 0;
    const auto [known, is_new] =
        numbers.try_emplace({line.file, line.line, line.is_backward}, numbers.size() + 1);
    if (is_new) {
      proto::Line& stored = *origin.add_lines();
      stored.set_file(line.file);
      stored.set_line(line.line);
      stored.set_is_backward(line.is_backward);
    }
    return known->second;
  };

  const std::span<const graph::NodeId> flattened = recording.flattened_nodes();
  auto next = starts_.begin();
  OpLine line;
  for (graph::NodeId id = 0; id < flattened.size(); ++id) {
    for (; next != starts_.end() && next->first <= id; ++next) line = next->second;
    // The flattened graph keeps the tape's order.
    if (flattened[id] != graph::kNone) origin.add_node_lines(number_of(line));
  }
}

}  // namespace tarry::lazy
