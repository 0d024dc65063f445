// A section's steps are copied as they are, with the whole's buffers in place of its own. A value
// that is only *carried* to later sections lies in the whole's arena, as each section's arena does.

#include "lowering/sections/join.h"

#include <string_view>
#include <unordered_map>
#include <vector>

#include <llvm/ADT/STLExtras.h>

#include "alias_analysis/arena.h"
#include "mlir_dialect/ops.h"

namespace tarry::lowering {
namespace {

using graph::NodeId;
using Message = proto::Executable;
using Argument = Message::Argument;

void for_each_argument(Message::Step& step, llvm::function_ref<void(Argument&)> visit) {
  if (step.has_launch()) llvm::for_each(*step.mutable_launch()->mutable_arguments(), visit);
  if (step.has_copy()) {
    visit(*step.mutable_copy()->mutable_from());
    visit(*step.mutable_copy()->mutable_to());
  }
  if (!step.has_call()) return;
  for (auto* tensors :
       {step.mutable_call()->mutable_operands(), step.mutable_call()->mutable_results()}) {
    for (Message::Tensor& tensor : *tensors) {
      visit(*tensor.mutable_buffer());
      if (tensor.has_moving_offset()) visit(*tensor.mutable_moving_offset());
    }
  }
}

class Joiner {
 public:
  Joiner(const graph::Graph& whole, std::span<const Section> sections,
         std::span<const std::shared_ptr<const Message>> executables)
      : whole_(whole), sections_(sections), executables_(executables) {}

  Message run() && {
    out_.set_format_version(executables_.front()->format_version());
    out_.set_target(executables_.front()->target());
    add_signature();
    plan_arena();
    for (size_t number = 0; number < sections_.size(); ++number) append(number);
    return std::move(out_);
  }

 private:
  void add_signature() {
    for (const graph::Input& input : whole_.inputs()) {
      places_[input.node].set_input(out_.inputs_size());
      out_.add_inputs()->set_bytes(whole_.type(input.node).bytes());
    }
    for (NodeId id = 0; id < whole_.size(); ++id) {
      if (!graph::is_run_time_argument(whole_.node(id).op)) continue;
      scalar_numbers_[id] = out_.scalar_count();
      out_.set_scalar_count(out_.scalar_count() + 1);
    }
    for (const graph::Output& output : whole_.outputs())
      out_.add_outputs()->set_bytes(whole_.type(output.node).bytes());
  }

  /// The unit of time is a section, since one may keep temporaries in an output before it writes
  /// it.
  void plan_arena() {
    for (const auto [number, executable] : llvm::enumerate(executables_)) {
      const int now = static_cast<int>(number);
      reservations_.push_back({.first = now, .last = now, .bytes = executable->arena_bytes()});
    }
    first_steps_ = {0};
    for (const auto [number, section, executable] : llvm::enumerate(sections_, executables_)) {
      const int now = static_cast<int>(number);
      first_steps_.push_back(first_steps_.back() + executable->steps_size());
      for (const graph::Input& input : section.graph.inputs()) {
        const auto found = carried_.find(section.origins[input.node]);
        if (found != carried_.end()) reservations_[found->second].last = now;
      }
      for (const auto [output, entry] :
           llvm::drop_begin(llvm::zip_equal(section.graph.outputs(), executable->outputs()),
                            section.outputs.size())) {
        if (entry.has_donor()) continue;
        carried_[section.origins[output.node]] = reservations_.size();
        reservations_.push_back({.first = now, .last = now, .bytes = entry.bytes()});
      }
    }
    out_.set_arena_bytes(alias::pack_arena(reservations_));
  }

  Argument carry(NodeId value) {
    const alias::Reservation& reservation = reservations_[carried_.at(value)];
    Message::Temporary& temporary = *out_.add_temporaries();
    temporary.set_offset(reservation.offset);
    temporary.set_bytes(reservation.bytes);
    temporary.set_first_step(first_steps_[reservation.first]);
    temporary.set_last_step(first_steps_[reservation.last + 1] - 1);
    temporary.set_dtype(std::string(graph::info(whole_.node(value).dtype).name));
    temporary.mutable_sizes()->Add(whole_.sizes(value).begin(), whole_.sizes(value).end());
    Argument place;
    place.set_arena_offset(reservation.offset);
    return place;
  }

  /// The last section to read an input has the last word on it.
  std::vector<Argument> bind_inputs(const Section& section, const Message& executable) {
    std::vector<Argument> inputs;
    for (const auto [input, entry] : llvm::zip_equal(section.graph.inputs(), executable.inputs())) {
      const NodeId origin = section.origins[input.node];
      inputs.push_back(places_.at(origin));
      if (whole_.node(origin).op != graph::Op::Input) continue;
      Message::Input& joined = *out_.mutable_inputs(static_cast<int>(inputs.back().input()));
      joined.set_verdict(entry.verdict());
      joined.set_read(joined.read() || entry.read());
    }
    return inputs;
  }

  std::vector<Argument> bind_outputs(const Section& section, const Message& executable,
                                     std::span<const Argument> inputs) {
    std::vector<Argument> outputs;
    for (const auto [number, output, entry] :
         llvm::enumerate(section.graph.outputs(), executable.outputs())) {
      const NodeId origin = section.origins[output.node];
      const bool is_carried = number >= section.outputs.size();
      Argument& place = outputs.emplace_back();
      if (entry.has_donor()) {
        place = inputs[entry.donor()];
        if (is_carried) {
          out_.mutable_inputs(static_cast<int>(place.input()))
              ->set_verdict(ir::stringifyVerdict(ir::Verdict::NoOutputLeft).str());
        } else {
          out_.mutable_outputs(static_cast<int>(section.outputs[number]))->set_donor(place.input());
        }
      } else if (is_carried) {
        place = carry(origin);
      } else {
        place.set_output(section.outputs[number]);
      }
      places_.try_emplace(origin, place);
    }
    return outputs;
  }

  uint32_t number_of(const Message::Kernel& kernel) {
    const auto [entry, is_new] = kernel_numbers_.try_emplace(kernel.hash(), out_.kernels_size());
    if (is_new) *out_.add_kernels() = kernel;
    return entry->second;
  }

  void append(size_t number) {
    const Section& section = sections_[number];
    const Message& executable = *executables_[number];
    const int64_t arena = reservations_[number].offset;
    const std::vector<Argument> inputs = bind_inputs(section, executable);
    const std::vector<Argument> outputs = bind_outputs(section, executable, inputs);
    std::vector<uint32_t> scalars;
    for (const auto [id, origin] : llvm::enumerate(section.origins)) {
      if (graph::is_run_time_argument(section.graph.node(id).op))
        scalars.push_back(scalar_numbers_.at(origin));
    }
    const auto rebind = [&](Argument& argument) {
      const int64_t plus = argument.plus();
      if (argument.has_scalar()) {
        argument.set_scalar(scalars[argument.scalar()]);
      } else if (argument.has_arena_offset()) {
        argument.set_arena_offset(arena + argument.arena_offset());
      } else if (argument.has_input()) {
        argument = inputs[argument.input()];
      } else if (argument.has_output()) {
        argument = outputs[argument.output()];
        argument.has_output() ? argument.set_plus(plus)
                              : argument.set_arena_offset(argument.arena_offset() + plus);
      }
    };

    for (const Message::Step& original : executable.steps()) {
      Message::Step& step = *out_.add_steps() = original;
      for_each_argument(step, rebind);
      for (uint32_t& node : *step.mutable_nodes()) node = section.origins[node];
      if (!step.has_launch()) continue;
      step.mutable_launch()->set_kernel(
          number_of(executable.kernels(static_cast<int>(step.launch().kernel()))));
    }
    for (const Message::Temporary& original : executable.temporaries()) {
      Message::Temporary& temporary = *out_.add_temporaries() = original;
      temporary.set_offset(arena + original.offset());
      temporary.set_first_step(first_steps_[number] + original.first_step());
      temporary.set_last_step(first_steps_[number] + original.last_step());
    }
  }

  const graph::Graph& whole_;
  std::span<const Section> sections_;
  std::span<const std::shared_ptr<const Message>> executables_;
  Message out_;
  /// For each section, and then for the end.
  std::vector<uint32_t> first_steps_;
  /// Those of the sections' arenas come first, and then those of the carried values.
  std::vector<alias::Reservation> reservations_;
  // These are by node of the whole.
  std::unordered_map<NodeId, size_t> carried_;
  std::unordered_map<NodeId, Argument> places_;
  std::unordered_map<NodeId, uint32_t> scalar_numbers_;
  /// By hash.
  std::unordered_map<std::string_view, uint32_t> kernel_numbers_;
};

}  // namespace

Message join(const graph::Graph& whole, std::span<const Section> sections,
             std::span<const std::shared_ptr<const Message>> executables) {
  return Joiner(whole, sections, executables).run();
}

}  // namespace tarry::lowering
