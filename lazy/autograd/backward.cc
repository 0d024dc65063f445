#include <atomic>

#include "lazy/autograd/engine.h"
#include "lazy/autograd/node.h"
#include "tarry/autograd.h"

namespace tarry {
namespace {

using lazy::impl;
using lazy::Node;
using lazy::TensorImpl;

class LeafNode final : public Node {
 public:
  explicit LeafNode(const std::shared_ptr<TensorImpl>& tensor)
      : Node(tensor->type(), {}), tensor_(tensor) {}

  Tensor gradient(const Tensor&, size_t) override { return {}; }
  std::shared_ptr<TensorImpl> leaf() const override { return tensor_.lock(); }

 private:
  std::weak_ptr<TensorImpl> tensor_;
};

/// The gradient that a pass starts from at `output`.
Tensor start_at(std::string_view caller, const Tensor& output, const Tensor& gradient) {
  const TensorImpl& self = impl(output, caller);
  if (!output.requires_grad()) fail("{}: the tensor does not require a gradient", caller);
  if (!gradient.defined()) {
    if (output.numel() != 1)
      fail("{}: a tensor of shape {} needs a gradient to start from", caller, output.sizes());
    return lazy::record::fill(caller, self.session(), lazy::Literal(1), self.type());
  }
  if (gradient.sizes() != output.sizes())
    fail("{}: the gradient has shape {}, and the tensor {}", caller, gradient.sizes(),
         output.sizes());
  if (gradient.device() != output.device())
    fail("{}: the gradient is on {}, and the tensor on {}", caller, gradient.device().str(),
         output.device().str());
  return gradient;
}

}  // namespace

void Tensor::backward(const Tensor& gradient, bool retain_graph, bool create_graph) const {
  const Tensor start = start_at("backward", *this, gradient);
  lazy::run_backward({this, 1}, {&start, 1},
                     {.retain_graph = retain_graph || create_graph, .create_graph = create_graph});
}

autograd::Tensors autograd::grad(const Tensors& outputs, const Tensors& inputs,
                                 const GradOptions& options) {
  if (!options.grad_outputs.empty() && options.grad_outputs.size() != outputs.size()) {
    fail("grad: there are {} gradients for {} outputs", options.grad_outputs.size(),
         outputs.size());
  }
  Tensors starts = options.grad_outputs;
  starts.resize(outputs.size());
  for (size_t i = 0; i < outputs.size(); ++i) starts[i] = start_at("grad", outputs[i], starts[i]);
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!impl(inputs[i], "grad").root().node) fail("grad: input {} does not require a gradient", i);
    if (impl(inputs[i]).base)
      fail("grad: input {} is a view, which has no gradient of its own; clone() it first", i);
  }
  return lazy::gradients_for(inputs, outputs, starts,
                             {.retain_graph = options.retain_graph || options.create_graph,
                              .create_graph = options.create_graph});
}

uint64_t Tensor::register_hook(std::function<Tensor(const Tensor&)> hook) const {
  static std::atomic<uint64_t> handles = 0;
  TensorImpl& self = impl(*this, "register_hook");
  if (!requires_grad() || !hook)
    fail("register_hook: it needs a function, and a tensor that requires a gradient");
  if (self.base) fail("register_hook: a view has no gradient of its own; clone() it first");
  if (!self.node->hooks)
    self.node->hooks = self.hooks.emplace_front(std::make_shared<lazy::Hooks>());
  return self.node->hooks->emplace(++handles, std::move(hook)).first->first;
}

void Tensor::remove_hook(uint64_t handle) const {
  for (const std::shared_ptr<lazy::Hooks>& hooks : impl(*this, "remove_hook").hooks) {
    if (hooks->erase(handle) > 0) return;
  }
  fail("remove_hook: the tensor has no hook {}", handle);
}

bool Tensor::requires_grad() const { return impl(*this, "requires_grad").root().node != nullptr; }

const Tensor& Tensor::requires_grad_(bool requires_grad) const {
  TensorImpl& self = impl(*this, "requires_grad_");
  if (requires_grad == this->requires_grad()) return *this;
  if (!requires_grad) {
    if (!lazy::is_leaf(*this)) fail("requires_grad_: the tensor is not a leaf; use detach()");
    self.node.reset();
    return *this;
  }
  if (!graph::is_float(dtype())) {
    fail("requires_grad_: expected a floating-point dtype, got {}", dtype());
  }
  if (!self.layout.is_injective()) fail("requires_grad_: the tensor is expanded; clone() it first");
  self.base.reset();
  self.node = std::make_shared<LeafNode>(impl_);
  if (!self.hooks.empty()) self.node->hooks = self.hooks.front();
  return *this;
}

Tensor Tensor::grad() const { return lazy::gradient_of(impl(*this, "grad")); }

Tensor Tensor::detach() const { return TensorImpl::wrap(impl(*this, "detach")); }

}  // namespace tarry
