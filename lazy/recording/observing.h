#pragma once

#include <initializer_list>
#include <span>
#include <string_view>
#include <tuple>
#include <vector>

#include "lazy/recording/operand.h"
#include "lazy/recording/thread_modes.h"

// Where ops report to observers.

namespace tarry::lazy {

inline bool is_observed() { return modes() != nullptr && !modes()->observers.empty(); }

/// Tells those below autograd.
void report_primitive(std::string_view caller, std::string_view primitive,
                      std::span<const Operand> inputs, std::span<const Tensor> outputs);

namespace observing {

std::shared_ptr<const Modes> within(std::string_view name);
void report(std::string_view name, std::span<const Operand> inputs, std::vector<Tensor> outputs);

inline std::vector<Tensor> listed(const Tensor& output) { return {output}; }
inline std::vector<Tensor> listed(const std::vector<Tensor>& outputs) { return outputs; }
inline std::vector<Tensor> listed(const std::tuple<Tensor, Tensor>& outputs) {
  return {std::get<0>(outputs), std::get<1>(outputs)};
}

template <typename Compute>
[[gnu::cold, gnu::noinline]] auto open(std::string_view name, std::span<const Operand> inputs,
                                       const Compute& compute) {
  auto result = [&] {
    const ModeScope scope(within(name));
    return compute();
  }();
  report(name, inputs, listed(result));
  return result;
}

}  // namespace observing

/// `compute()`, as one op: observers above autograd see it and nothing within it.
template <typename Compute>
auto observed(std::string_view name, std::span<const Operand> inputs, const Compute& compute) {
  if (is_observed() && modes()->op.empty() && !modes()->in_backward)
    return observing::open(name, inputs, compute);
  return compute();
}

template <typename Compute>
auto observed(std::string_view name, std::initializer_list<Operand> inputs,
              const Compute& compute) {
  return observed(name, std::span(inputs), compute);
}

}  // namespace tarry::lazy
