#include "tests/ops/samples.h"

#include <cmath>

#include "graph/layout.h"

namespace tarry::test {
namespace {

using Values = std::vector<double>;

constexpr double kStep = 1e-5;
constexpr double kTolerance = 1e-6;

Tensor weights_like(const Tensor& x, int64_t number) {
  return tensor(sample(x.sizes(), number), x.sizes(), x.dtype());
}

/// One number that each element of the result has its own weight in.
Tensor weighted(const Tensor& result) { return (result * weights_like(result, 7)).sum(); }

Tensors leaves(const Tensors& values) {
  Tensors result;
  for (const Tensor& value : values) result.push_back(value.detach().requires_grad_());
  return result;
}

Values values_of(const Tensor& gradient, const Tensor& input) {
  return gradient.defined() ? gradient.to_vector<double>() : Values(input.numel());
}

}  // namespace

Values sample(const Dims& shape, int64_t number) {
  Values values(graph::numel(shape));
  for (int64_t i = 0; i < std::ssize(values); ++i)
    values[i] = (static_cast<double>((i * 37 + 11 * number + 5) % 251) - 125.25) / 64;
  return values;
}

Tensors samples(const OpCase& op, Dtype dtype) {
  Tensors inputs;
  for (const Dims& shape : op.shapes) {
    Values values = sample(shape, std::ssize(inputs));
    for (double& value : values) value = op.has_ties ? std::nearbyint(value) : value;
    inputs.push_back(tensor(values, shape, dtype));
  }
  return inputs;
}

testing::AssertionResult within(const Values& actual, const Values& expected, double tolerance) {
  if (actual.size() != expected.size())
    return testing::AssertionFailure() << actual.size() << " elements, not " << expected.size();
  for (size_t i = 0; i < actual.size(); ++i) {
    if (std::abs(actual[i] - expected[i]) <= tolerance * (1 + std::abs(expected[i]))) continue;
    return testing::AssertionFailure()
           << "element " << i << " is " << actual[i] << ", not " << expected[i];
  }
  return testing::AssertionSuccess();
}

testing::AssertionResult has_right_gradient(const OpCase& op) {
  const Tensors inputs = leaves(samples(op, kFloat64));
  weighted(op.invariant(op.function(inputs))).backward();

  const NoGradGuard no_grad;
  for (size_t k = 0; k < inputs.size(); ++k) {
    const auto moved = [&](size_t element, double step) {
      Values values = inputs[k].to_vector<double>();
      values[element] += step;
      Tensors changed = inputs;
      changed[k] = tensor(values, inputs[k].sizes(), kFloat64);
      const Tensor total = weighted(op.invariant(op.function(changed)));
      return total.item<double>();
    };
    const Values gradient = values_of(inputs[k].grad(), inputs[k]);
    Values differences(gradient.size());
    for (size_t i = 0; i < gradient.size(); ++i)
      differences[i] = (moved(i, kStep) - moved(i, -kStep)) / (2 * kStep);
    if (auto agree = within(gradient, differences, kTolerance); !agree)
      return agree << " in input " << k;
  }
  return testing::AssertionSuccess();
}

testing::AssertionResult has_right_second_derivative(const OpCase& op) {
  // The sine makes the gradient that reaches the op depend on the inputs too.
  const auto gradients = [&](const Tensors& inputs, bool create_graph) {
    return autograd::grad({weighted(op.invariant(op.function(inputs)).sin())}, inputs,
                          {.create_graph = create_graph});
  };
  const Tensors inputs = leaves(samples(op, kFloat64));
  const auto direction = [&](size_t k) {
    return weights_like(inputs[k], 3 + static_cast<int64_t>(k)) / 16;
  };
  const auto moved = [&](double step) {
    Tensors changed;
    for (size_t k = 0; k < inputs.size(); ++k)
      changed.push_back(inputs[k].detach() + direction(k) * step);
    return gradients(leaves(changed), false);
  };

  Tensor slope = zeros({}, kFloat64);
  for (size_t k = 0; const Tensor& first : gradients(inputs, true)) {
    if (first.defined()) slope = slope + (first * direction(k)).sum();
    ++k;
  }
  const Tensors second =
      slope.requires_grad() ? autograd::grad({slope}, inputs) : Tensors(inputs.size());
  mark_step();
  const Tensors ahead = moved(kStep);
  mark_step();
  const Tensors behind = moved(-kStep);
  mark_step();
  for (size_t k = 0; k < inputs.size(); ++k) {
    Values differences = values_of(ahead[k], inputs[k]);
    for (size_t i = 0; const double before : values_of(behind[k], inputs[k])) {
      differences[i] = (differences[i] - before) / (2 * kStep);
      ++i;
    }
    if (auto agree = within(values_of(second[k], inputs[k]), differences, kTolerance); !agree)
      return agree << " in input " << k;
  }
  return testing::AssertionSuccess();
}

}  // namespace tarry::test
