// A gradient rule says whether what it saved is its op's input or its output. Saving then costs no
// history, and a second derivative finds the history when it needs it.

#include "lazy/autograd/node.h"

#include <atomic>

#include "lazy/recording/op_lines.h"
#include "tarry/grad_mode.h"

namespace tarry {
namespace {

thread_local bool grad_mode = true;
thread_local const std::shared_ptr<lazy::Node>* running = nullptr;
std::atomic<uint64_t> next_sequence = 0;

}  // namespace

detail::GradMode::GradMode(bool enabled) : was_enabled_(std::exchange(grad_mode, enabled)) {}
detail::GradMode::~GradMode() { grad_mode = was_enabled_; }

namespace lazy {

bool grad_enabled() { return grad_mode; }

bool is_leaf(const Tensor& tensor) {
  const std::shared_ptr<Node>& node = impl(tensor).node;
  return node && node->edges.empty();
}

Edge Edge::into(TensorImpl& tensor) {
  const TensorImpl& root = tensor.root();
  return {.node = root.node, .view = tensor.base ? make_recycled<ViewMap>(tensor) : nullptr};
}

Node::Node(const graph::Type& type, Edges edges)
    : type(type),
      sequence(next_sequence.fetch_add(1, std::memory_order_relaxed)),
      edges(std::move(edges)) {
  remember_line_of_node(sequence);
}

Node::~Node() {
  // Adopting the edges of each node that dies with this one leaves its destructor nothing to do.
  while (!edges.empty()) {
    const std::shared_ptr<Node> next = std::move(edges.back().node);
    edges.pop_back();
    if (next.use_count() != 1) continue;
    for (Edge& edge : next->edges) edges.push_back(std::move(edge));
    next->edges.clear();
  }
}

Saved::Saved(const Tensor& tensor) : view_(impl(tensor)), version_(view_.storage->version) {}

Saved::Saved(const Operand& operand, bool needed) {
  if (needed && operand.tensor != nullptr) *this = Saved(*operand.tensor);
}

Tensor Saved::get(std::string_view caller) const {
  if (!view_.storage) return {};
  if (view_.storage->version != version_) {
    fail("backward: {} needs a tensor of shape {} that was changed in place after it was used",
         caller, view_.layout.sizes);
  }
  return TensorImpl::wrap(view_);
}

RunningRule::RunningRule(const std::shared_ptr<Node>& node)
    : outer_(std::exchange(running, &node)) {}
RunningRule::~RunningRule() { running = outer_; }

Tensor leading_to(const Edge& edge, const Tensor& value) {
  // A copy shares the node, and is dense even where the value is expanded.
  Tensor result = record::copy("backward", value, impl(value).type());
  if (!edge.node || !graph::is_float(value.dtype())) return result;
  const auto pass_on = [](const Tensor& g, size_t) { return g; };
  impl(result).node =
      make_recycled<RuleNode<decltype(pass_on)>>(impl(result).type(), Edges{edge}, pass_on);
  return result;
}

Tensor as_input(size_t input, Tensor value) {
  if (running == nullptr || !grad_mode || !value.defined()) return value;
  return leading_to((*running)->edges[input], value);
}

Tensor as_output(Tensor value, size_t output) {
  if (running == nullptr || !grad_mode) return value;
  return leading_to({.node = *running, .output = output}, value);
}

void fail_released() {
  fail("backward: an earlier backward() freed this graph; pass it retain_graph to keep it");
}

}  // namespace lazy
}  // namespace tarry
