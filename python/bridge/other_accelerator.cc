#include "python/bridge/other_accelerator.h"

#include <unordered_set>

#include <ATen/DeviceAccelerator.h>
#include <torch/csrc/autograd/function.h>

#include "python/bridge/storage.h"

namespace tarry::python {

std::optional<c10::Device> other_accelerator_behind(const std::vector<at::Tensor>& roots) {
  // Every edge stays in the list, which keeps alive the node that is made here for a leaf.
  torch::autograd::edge_list edges;
  edges.reserve(roots.size());
  for (const at::Tensor& root : roots) edges.push_back(torch::autograd::impl::gradient_edge(root));
  std::unordered_set<const torch::autograd::Node*> seen;
  for (size_t i = 0; i < edges.size(); ++i) {
    const torch::autograd::Node* node = edges[i].function.get();
    if (node == nullptr) continue;
    const c10::Device device = node->input_metadata(edges[i].input_nr).device();
    if (device.type() != kDeviceType && at::accelerator::isAccelerator(device.type()))
      return device;
    if (seen.insert(node).second)
      edges.insert(edges.end(), node->next_edges().begin(), node->next_edges().end());
  }
  return std::nullopt;
}

}  // namespace tarry::python
