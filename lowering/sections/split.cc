#include "lowering/sections/split.h"

#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/SmallVector.h>

namespace tarry::lowering {
namespace {

using graph::kNone;
using graph::NodeId;
using graph::Op;

class Splitter {
 public:
  explicit Splitter(const graph::Graph& whole)
      : whole_(whole),
        copies_(whole.size(), kNone),
        homes_(whole.size(), kNone),
        at_home_(whole.size(), kNone),
        last_readers_(whole.size(), kNone),
        input_of_(whole.size()),
        is_output_(whole.size()) {
    for (const graph::Input& input : whole.inputs()) input_of_[input.node] = &input;
  }

  std::vector<Section> run(const std::vector<bool>& sides) && {
    NodeId last = kNone;
    for (NodeId id = 0; id < whole_.size(); ++id) {
      if (whole_.node(id).op == Op::Input || is_remade(id, sides)) continue;
      if (last == kNone || sides[whole_.first_result(id)] != sides[last]) start_section();
      last = whole_.first_result(id);
      homes_[id] = current();
      bring(id);
      at_home_[id] = copies_[id];
    }
    if (sections_.empty()) start_section();
    add_outputs();
    for (const graph::Input& input : whole_.inputs()) {
      if (last_readers_[input.node] == kNone) bring(input.node);
    }
    for (uint32_t number = 0; number < sections_.size(); ++number) connect(number);
    return std::move(sections_);
  }

 private:
  uint32_t current() const { return sections_.size() - 1; }

  /// These cost nothing, so each section that reads one has its own.
  bool is_remade(NodeId id, const std::vector<bool>& sides) const {
    const Op op = whole_.node(id).op;
    return graph::info(op).kind == graph::Kind::Source || (op == Op::View && !sides[id]);
  }

  void start_section() {
    if (!sections_.empty()) {
      for (const NodeId origin : sections_.back().origins) copies_[origin] = kNone;
    }
    sections_.emplace_back();
  }

  /// Gives the current section a node for `wanted`, and for whatever that needs.
  void bring(NodeId wanted) {
    Section& section = sections_.back();
    const auto is_missing = [&](NodeId id) { return copies_[id] == kNone; };
    for (llvm::SmallVector<NodeId> stack = {wanted}; !stack.empty();) {
      const NodeId id = stack.back();
      const bool is_given =
          input_of_[id] != nullptr || (homes_[id] != kNone && homes_[id] != current());
      const std::span<const NodeId> operands = whole_.operands(id);
      if (const auto missing = std::ranges::find_if(operands, is_missing);
          !is_given && missing != operands.end()) {
        stack.push_back(*missing);
        continue;
      }
      stack.pop_back();
      if (!is_missing(id)) continue;
      if (is_given) last_readers_[id] = current();
      copies_[id] = is_given ? section.graph.add(Op::Input, whole_.node(id).dtype, whole_.sizes(id))
                             : section.graph.add_copy(whole_, id, copies_, /*dropped=*/0);
      section.origins.push_back(id);
    }
  }

  /// An output that no section computes is left to the last.
  void add_outputs() {
    for (const auto [number, output] : llvm::enumerate(whole_.outputs())) {
      is_output_[output.node] = true;
      const uint32_t home = homes_[output.node];
      if (home == kNone) bring(output.node);
      Section& section = sections_[home == kNone ? current() : home];
      section.graph.add_output((home == kNone ? copies_ : at_home_)[output.node], kNone);
      section.outputs.push_back(number);
    }
  }

  /// A donor of the whole is a donor of the last section that reads it.
  void connect(uint32_t number) {
    Section& section = sections_[number];
    for (const auto [id, origin] : llvm::enumerate(section.origins)) {
      if (section.graph.node(id).op == Op::Input) {
        const graph::Input* input = last_readers_[origin] == number ? input_of_[origin] : nullptr;
        section.graph.add_input(id, input != nullptr && input->donor != 0);
      } else if (last_readers_[origin] != kNone && !is_output_[origin]) {
        section.graph.add_output(id, kNone);
      }
    }
  }

  const graph::Graph& whole_;
  std::vector<Section> sections_;
  // These have an entry for each node of the whole.
  /// Its node in the current section.
  std::vector<NodeId> copies_;
  /// The one section that computes it.
  std::vector<uint32_t> homes_;
  /// Its node in that section.
  std::vector<NodeId> at_home_;
  /// The last section that has it as an input.
  std::vector<uint32_t> last_readers_;
  std::vector<const graph::Input*> input_of_;
  std::vector<bool> is_output_;
};

}  // namespace

std::vector<Section> split(const graph::Graph& whole, const std::vector<bool>& sides) {
  return Splitter(whole).run(sides);
}

}  // namespace tarry::lowering
