#include "lazy/recording/observing.h"

namespace tarry::lazy {
namespace {

std::vector<Tensor> tensors_among(std::span<const Operand> operands) {
  std::vector<Tensor> tensors;
  for (const Operand& operand : operands) {
    if (operand.tensor != nullptr && operand.tensor->defined()) tensors.push_back(*operand.tensor);
  }
  return tensors;
}

/// The innermost is told first.
void tell(ObserverLevel level, const ObservedOp& op) {
  const Modes& observed = *modes();
  const ModeScope unobserved(changed_modes([](Modes& own) {
    own.observers.clear();
    own.autocast.reset();
    own.op.clear();
    own.in_backward = false;
  }));
  for (size_t i = observed.observers.size(); i-- > 0;) {
    if (observed.observers[i]->level == level) observed.observers[i]->call(op);
  }
}

}  // namespace

void report_primitive(std::string_view caller, std::string_view primitive,
                      std::span<const Operand> inputs, std::span<const Tensor> outputs) {
  ObservedOp op{.name = modes()->op.empty() ? caller : modes()->op,
                .primitive = primitive,
                .in_backward = modes()->in_backward,
                .inputs = tensors_among(inputs),
                .outputs = {outputs.begin(), outputs.end()}};
  for (Tensor& input : op.inputs) input = input.detach();
  for (Tensor& output : op.outputs) output = output.detach();
  tell(ObserverLevel::BelowAutograd, op);
}

std::shared_ptr<const Modes> observing::within(std::string_view name) {
  return changed_modes([&](Modes& modes) { modes.op = name; });
}

void observing::report(std::string_view name, std::span<const Operand> inputs,
                       std::vector<Tensor> outputs) {
  tell(ObserverLevel::AboveAutograd,
       {.name = name, .inputs = tensors_among(inputs), .outputs = std::move(outputs)});
}

}  // namespace tarry::lazy
