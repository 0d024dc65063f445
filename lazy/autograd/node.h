#pragma once

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "lazy/autograd/view_map.h"
#include "lazy/recording/observing.h"
#include "lazy/recording/primitives.h"
#include "lazy/recording/tensor_impl.h"

namespace tarry::lazy {

/// Where the gradient of one input of an op goes.
struct Edge {
  /// Null if the input needs no gradient.
  std::shared_ptr<Node> node;
  /// Null if the input is the node's own tensor.
  std::shared_ptr<const ViewMap> view;
  /// Which of a JointNode's outputs it leads to.
  size_t output = 0;

  static Edge into(TensorImpl& tensor);
};

using Edges = std::vector<Edge, Recycled<Edge>>;

class JointNode;

/// One value's place in the autograd graph.
class Node {
 public:
  Node(const graph::Type& type, Edges edges);
  /// Frees a long history without recursing.
  virtual ~Node();

  /// The gradient of one input, in any shape that the input broadcasts to.
  virtual Tensor gradient(const Tensor& output_gradient, size_t input) = 0;
  /// Lets go of what it saved.
  virtual void release() {}
  /// For a leaf: its tensor, whose `grad` collects the gradient, if that is still alive.
  virtual std::shared_ptr<TensorImpl> leaf() const { return nullptr; }
  virtual JointNode* as_joint() { return nullptr; }

  const graph::Type type;
  /// Greater than that of every node it has an edge to.
  const uint64_t sequence;
  /// Those that it was recorded under.
  const std::shared_ptr<const Modes> modes = shared_modes();
  Edges edges;
  /// Null if it never had any.
  std::shared_ptr<Hooks> hooks;
};

/// An op with several outputs. Each has a node of its own, which hands its gradient on to this one.
class JointNode : public Node {
 public:
  JointNode(size_t output_count, Edges edges)
      : Node({}, std::move(edges)), output_count(output_count) {}

  /// One for each edge, from one for each output. An absent one is undefined.
  virtual std::vector<Tensor> gradients(const std::vector<Tensor>& output_gradients) = 0;
  /// Whether it also leads to leaves that it has no edge to.
  virtual bool has_hidden_inputs() const = 0;

  JointNode* as_joint() final { return this; }

  const size_t output_count;

 private:
  Tensor gradient(const Tensor&, size_t) final { return {}; }
};

/// What a node keeps of a tensor for backward: its storage, and so its buffer, but no history.
class Saved {
 public:
  Saved() = default;
  explicit Saved(const Tensor& tensor);
  /// Keeps nothing unless the gradient that needs it will be asked for.
  Saved(const Operand& operand, bool needed);

  /// Throws if the tensor has been changed in place since.
  Tensor get(std::string_view caller) const;

 private:
  View view_;
  uint64_t version_ = 0;
};

bool grad_enabled();
bool is_leaf(const Tensor& tensor);

/// Whether an op on `input`, recorded now, must remember its gradient.
inline bool tracks(const Operand& input) {
  return input.tensor != nullptr && input.tensor->defined() && impl(*input.tensor).root().node &&
         grad_enabled();
}

/// `x` without its history, for the inside of a composed op that has a rule of its own.
inline Tensor untracked(const Tensor& x, std::string_view caller) {
  return impl(x, caller).root().node ? x.detach() : x;
}

[[noreturn]] void fail_released();

/// A node whose rule is a function of (the output's gradient, the input's number).
template <typename Rule>
class RuleNode final : public Node {
 public:
  RuleNode(const graph::Type& type, Edges edges, Rule rule)
      : Node(type, std::move(edges)), rule_(std::move(rule)) {}

  Tensor gradient(const Tensor& output_gradient, size_t input) override {
    if (!rule_) fail_released();
    return (*rule_)(output_gradient, input);
  }
  void release() override {
    if constexpr (!std::is_trivially_destructible_v<Rule>) rule_.reset();
  }

 private:
  std::optional<Rule> rule_;
};

/// While it lives, this thread is in the rule of `node`, in a pass that records a history.
class RunningRule {
 public:
  explicit RunningRule(const std::shared_ptr<Node>& node);
  ~RunningRule();
  RunningRule(const RunningRule&) = delete;
  RunningRule& operator=(const RunningRule&) = delete;

 private:
  const std::shared_ptr<Node>* outer_;
};

// What a rule has saved has no history, and so is a constant to a second derivative. Where that is
// wrong, the rule says which input or output of its op the value is. In a pass that records no
// history, these give it back as it is.
Tensor as_input(size_t input, Tensor value);
Tensor as_output(Tensor value, size_t output = 0);

/// The same elements, as a tensor whose gradient goes along `edge`.
Tensor leading_to(const Edge& edge, const Tensor& value);

/// Gives the root `result` a history. Call it only if some input is tracked.
template <typename Rule>
void attach(TensorImpl& result, std::span<const Operand> inputs, Rule rule) {
  Edges edges;
  edges.reserve(inputs.size());
  for (const Operand& input : inputs) {
    edges.push_back(tracks(input) ? Edge::into(impl(*input.tensor)) : Edge());
  }
  result.node = make_recycled<RuleNode<Rule>>(result.type(), std::move(edges), std::move(rule));
}

template <typename Rule>
void attach(const Tensor& result, std::initializer_list<Operand> inputs, Rule rule) {
  attach(impl(result), std::span(inputs), std::move(rule));
}

}  // namespace tarry::lazy
