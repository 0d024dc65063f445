#include <map>

#include "lazy/autograd/node.h"
#include "lazy/autograd/trace.h"
#include "lazy/recording/observing.h"
#include "lazy/recording/thread_modes.h"
#include "tarry/replay.h"
#include "tarry/tarry.h"

namespace tarry::nn {
namespace {

using lazy::impl;

/// While it lives, each handle to some of a module's tensors is another tensor.
class Substitution {
 public:
  Substitution(std::span<const Tensor> tensors, std::span<const Tensor> substitutes) {
    for (size_t i = 0; i < tensors.size(); ++i) {
      lazy::TensorImpl& own = impl(tensors[i]);
      originals_.push_back({.tensor = tensors[i],
                            .view = own,
                            .node = std::exchange(own.node, impl(substitutes[i]).node),
                            .base = std::exchange(own.base, nullptr)});
      own.rebind(impl(substitutes[i]));
    }
  }
  ~Substitution() {
    for (; !originals_.empty(); originals_.pop_back()) {
      auto& original = originals_.back();
      lazy::TensorImpl& own = impl(original.tensor);
      own.rebind(original.view);
      own.node = std::move(original.node);
      own.base = std::move(original.base);
    }
  }
  Substitution(const Substitution&) = delete;
  Substitution& operator=(const Substitution&) = delete;

 private:
  struct Original {
    Tensor tensor;
    lazy::View view;
    std::shared_ptr<lazy::Node> node;
    std::shared_ptr<lazy::TensorImpl> base;
  };
  std::vector<Original> originals_;
};

}  // namespace

struct Replayed::State {
  static constexpr size_t kMostTraces = 64;

  /// All that a trace depends on.
  std::vector<int64_t> kind_of(const Tensors& arguments) const {
    const lazy::Modes* modes = lazy::modes();
    const auto word = [](const auto& mode) { return mode ? static_cast<int64_t>(*mode) : -1; };
    std::vector<int64_t> words = {word(lazy::autocast_dtype()),
                                  modes != nullptr ? word(modes->precision) : -1,
                                  cuda::allow_tf32()};
    for (const bool is_training : module.training_flags()) words.push_back(is_training);
    for (const Tensor& argument : arguments) {
      const lazy::TensorImpl& own = impl(argument, "Replayed");
      words.insert(words.end(),
                   {std::bit_cast<int64_t>(&own.session()), static_cast<int64_t>(own.dtype()),
                    lazy::tracks(argument), std::ssize(own.layout.sizes)});
      words.insert(words.end(), own.layout.sizes.begin(), own.layout.sizes.end());
    }
    return words;
  }

  Module module;
  std::function<Tensors(const Tensors&)> forward;
  /// The module's parameters and buffers.
  Tensors own;
  std::map<std::vector<int64_t>, std::shared_ptr<const lazy::Trace>> traces;
};

Replayed::Replayed(const Module& module, std::function<Tensors(const Tensors&)> forward)
    : state_(std::make_shared<State>(
          State{.module = module, .forward = std::move(forward), .own = module.parameters()})) {
  for (const auto& [name, buffer] : module.named_buffers()) state_->own.push_back(buffer);
}

Replayed::Tensors Replayed::operator()(const Tensors& inputs) const {
  State& state = *state_;
  Tensors arguments = inputs;
  arguments.insert(arguments.end(), state.own.begin(), state.own.end());
  // An observer is to see every op, and a capture takes in this one's.
  if (arguments.empty() || lazy::is_observed() || lazy::is_capturing())
    return state.forward(inputs);
  const std::vector<int64_t> kind = state.kind_of(arguments);
  if (!state.traces.contains(kind)) {
    if (state.traces.size() == State::kMostTraces) return state.forward(inputs);
    const auto on_placeholders = [&](const Tensors& placeholders) {
      const Substitution in_module(state.own, std::span(placeholders).subspan(inputs.size()));
      Tensors outputs =
          state.forward({placeholders.begin(), placeholders.begin() + std::ssize(inputs)});
      // One may be a parameter, or a view of one.
      for (Tensor& output : outputs) output = output.clone();
      return outputs;
    };
    state.traces.emplace(kind, std::make_shared<lazy::Trace>(on_placeholders, arguments));
  }
  return state.traces.at(kind)->replay(arguments);
}

}  // namespace tarry::nn
