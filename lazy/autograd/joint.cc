#include "lazy/autograd/joint.h"

namespace tarry::lazy {
namespace {

class JointRuleNode final : public JointNode {
 public:
  JointRuleNode(size_t output_count, Edges edges, JointRule rule, bool has_hidden_inputs)
      : JointNode(output_count, std::move(edges)),
        rule_(std::move(rule)),
        has_hidden_inputs_(has_hidden_inputs) {}

  std::vector<Tensor> gradients(const std::vector<Tensor>& output_gradients) override {
    if (!rule_) fail_released();
    return rule_(output_gradients);
  }
  void release() override { rule_ = nullptr; }
  bool has_hidden_inputs() const override { return has_hidden_inputs_; }

 private:
  JointRule rule_;
  bool has_hidden_inputs_;
};

}  // namespace

std::vector<Tensor> with_history(std::string_view caller, std::vector<Tensor> outputs,
                                 const std::vector<Tensor>& inputs, JointRule rule,
                                 bool has_hidden_inputs) {
  Edges edges;
  for (const Tensor& input : inputs)
    edges.push_back(tracks(input) ? Edge::into(impl(input)) : Edge());
  const auto joint = std::make_shared<JointRuleNode>(outputs.size(), std::move(edges),
                                                     std::move(rule), has_hidden_inputs);
  for (size_t i = 0; i < outputs.size(); ++i) {
    // An output may be an input, or a view, and must not lend either its history.
    outputs[i] = leading_to({.node = joint, .output = i}, untracked(outputs[i], caller));
  }
  return outputs;
}

std::vector<Saved> save_all(const std::vector<Tensor>& tensors) {
  std::vector<Saved> saved;
  saved.reserve(tensors.size());
  for (const Tensor& tensor : tensors) saved.emplace_back(tensor, tensor.defined());
  return saved;
}

std::vector<Tensor> get_all(std::string_view caller, const std::vector<Saved>& saved) {
  std::vector<Tensor> tensors;
  tensors.reserve(saved.size());
  for (const Saved& each : saved) tensors.push_back(each.get(caller));
  return tensors;
}

}  // namespace tarry::lazy
