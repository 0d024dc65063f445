#include <algorithm>
#include <optional>

#include "lazy/autograd/joint.h"
#include "lazy/autograd/node.h"
#include "tarry/autograd.h"
#include "tarry/grad_mode.h"

namespace tarry::autograd {
namespace {

using lazy::get_all;
using lazy::save_all;
using lazy::with_history;

/// The place in `among` of each of `tensors`, or the size of `among`.
std::vector<size_t> places_of(const Tensors& tensors, const Tensors& among) {
  std::vector<size_t> places;
  for (const Tensor& tensor : tensors) {
    places.push_back(std::ranges::find(among, lazy::TensorImpl::of(tensor), &lazy::TensorImpl::of) -
                     among.begin());
  }
  return places;
}

std::vector<bool> tracked_among(const Tensors& inputs) {
  std::vector<bool> tracked;
  for (const Tensor& input : inputs) tracked.push_back(lazy::tracks(input));
  return tracked;
}

/// What the gradient of an input must be like.
struct Wanted {
  Dims shape;
  Device device;
};

std::vector<std::optional<Wanted>> wanted_by(const Tensors& inputs) {
  std::vector<std::optional<Wanted>> wanted(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (lazy::tracks(inputs[i])) wanted[i] = {inputs[i].sizes(), inputs[i].device()};
  }
  return wanted;
}

void check_gradients(std::string_view name, const Tensors& gradients,
                     const std::vector<std::optional<Wanted>>& wanted) {
  if (gradients.size() != wanted.size())
    fail("{}: backward gave {} gradients for {} inputs", name, gradients.size(), wanted.size());
  for (size_t i = 0; i < wanted.size(); ++i) {
    const std::optional<Wanted>& input = wanted[i];
    if (!input || !gradients[i].defined()) continue;
    if (gradients[i].sizes() != input->shape) {
      fail("{}: the gradient of input {} has the shape {}, and the input {}", name, i,
           gradients[i].sizes(), input->shape);
    }
    if (gradients[i].device() != input->device) {
      fail("{}: the gradient of input {} is on {}, and the input on {}", name, i,
           gradients[i].device().str(), input->device.str());
    }
  }
}

}  // namespace

struct Context::State {
  std::string name;
  std::vector<bool> tracked;
  std::vector<lazy::Saved> saved;
  /// The handles that were saved, until forward ends. Then their places among the inputs, the
  /// outputs, and after those.
  Tensors handles;
  std::vector<size_t> places;
  size_t output_count = 0;
};

void Context::save_for_backward(const Tensors& tensors) {
  state_->saved = save_all(tensors);
  state_->handles = tensors;
}
Tensors Context::saved() const {
  Tensors tensors = get_all(state_->name, state_->saved);
  const size_t inputs = state_->tracked.size();
  for (size_t i = 0; i < state_->places.size(); ++i) {
    const size_t place = state_->places[i];
    if (place < inputs) {
      tensors[i] = lazy::as_input(place, tensors[i]);
    } else if (place - inputs < state_->output_count) {
      tensors[i] = lazy::as_output(tensors[i], place - inputs);
    }
  }
  return tensors;
}
bool Context::needs_input_grad(size_t input) const {
  return input < state_->tracked.size() && state_->tracked[input];
}

Tensors Function::operator()(const Tensors& inputs) const {
  return lazy::observed(name, std::vector<lazy::Operand>(inputs.begin(), inputs.end()), [&] {
    if (!forward || !backward) fail("{}: a Function needs both a forward and a backward", name);
    const std::vector<bool> tracked = tracked_among(inputs);
    Context context(
        std::make_shared<Context::State>(Context::State{.name = name, .tracked = tracked}));
    Tensors outputs;
    {
      const NoGradGuard no_grad;
      outputs = forward(context, inputs);
    }
    if (std::ranges::count(tracked, true) == 0) return outputs;

    Tensors ends = inputs;
    ends.insert(ends.end(), outputs.begin(), outputs.end());
    context.state_->places = places_of(std::exchange(context.state_->handles, {}), ends);
    context.state_->output_count = outputs.size();

    return with_history(name, std::move(outputs), inputs,
                        [name = name, backward = backward, context,
                         wanted = wanted_by(inputs)](const Tensors& given) {
                          Tensors gradients = backward(context, given);
                          check_gradients(name, gradients, wanted);
                          return gradients;
                        });
  });
}

}  // namespace tarry::autograd
