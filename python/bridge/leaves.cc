#include "python/bridge/leaves.h"

#include <torch/csrc/autograd/engine.h>
#include <torch/csrc/autograd/functions/accumulate_grad.h>

namespace tarry::python {
namespace {

namespace autograd = torch::autograd;

/// Null unless the edge leads to a leaf that has no hook, and that no other edge leads to.
autograd::AccumulateGrad* lone_leaf(const autograd::Edge& edge) {
  // The leaf itself holds only a weak reference.
  if (edge.function.use_count() != 1) return nullptr;
  auto* leaf = dynamic_cast<autograd::AccumulateGrad*>(edge.function.get());
  const bool is_plain = leaf != nullptr && leaf->pre_hooks().empty() &&
                        leaf->post_hooks().empty() && leaf->tensor_pre_hooks().empty() &&
                        !leaf->tensor_post_acc_grad_hooks() && leaf->variable.requires_grad() &&
                        leaf->variable.is_leaf();
  return is_plain ? leaf : nullptr;
}

bool needs_no_conversion(const at::Tensor& gradient, const autograd::AccumulateGrad& leaf) {
  return gradient.scalar_type() == leaf.input_metadata(0).grad_dtype() &&
         gradient.sizes() == leaf.variable.sizes();
}

void accumulate(at::Tensor gradient, autograd::AccumulateGrad& leaf) {
  at::Tensor& total = leaf.variable.mutable_grad();
  if (!total.defined() && autograd::utils::obeys_layout_contract(gradient, leaf.variable)) {
    total = std::move(gradient);
  } else {
    leaf.apply({std::move(gradient)});
  }
}

}  // namespace

void deliver_to_leaves(std::span<std::optional<at::Tensor>> gradients) {
  const auto node = autograd::get_current_node();
  // `torch.autograd.grad` and `backward(inputs=...)` name the nodes that are to run. A graph that
  // is kept may be in use by another thread.
  const auto* chosen = autograd::get_current_graph_task_exec_info();
  if (!node || chosen == nullptr || !chosen->empty() ||
      autograd::get_current_graph_task_keep_graph() || !node->post_hooks().empty() ||
      node->num_outputs() != gradients.size())
    return;

  // The engine follows no edge that is missing when the node returns.
  const auto taken = std::make_shared<autograd::edge_list>(gradients.size());
  autograd::Engine::get_default_engine().queue_callback([node, taken] {
    for (size_t i = 0; i < taken->size(); ++i) {
      if ((*taken)[i].is_valid()) node->next_edges()[i] = std::move((*taken)[i]);
    }
  });
  for (size_t i = 0; i < gradients.size(); ++i) {
    autograd::Edge& edge = node->next_edges()[i];
    autograd::AccumulateGrad* leaf = lone_leaf(edge);
    std::optional<at::Tensor>& gradient = gradients[i];
    if (leaf == nullptr || !gradient || !needs_no_conversion(*gradient, *leaf)) continue;
    accumulate(*std::move(gradient), *leaf);
    gradient.reset();
    std::swap(edge, (*taken)[i]);
  }
}

}  // namespace tarry::python
