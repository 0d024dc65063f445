#pragma once

#include <array>
#include <concepts>
#include <functional>
#include <initializer_list>
#include <string_view>
#include <type_traits>

#include "lazy/ops/arithmetic.h"

// Most of what an op costs the host is the tensor that holds its result. A formula is a run of ops
// written once, as a generic lambda, for tensors and for terms. On terms it records the same nodes,
// under one lock and with no tensor between them.

namespace tarry::lazy {

class Recorder;

/// A value within a formula: one of its inputs, or a node. Each member means what Tensor's does.
class Term {
  /// A term or a number, borrowed for the length of a call.
  struct Argument {
    Argument(const Term& term) : term(&term) {}
    Argument(double value) : number(Scalar(value)) {}
    Argument(Literal literal) : number(literal) {}

    const Term* term = nullptr;
    Operand number = Scalar(0);
  };

 public:
  /// It is read anew at each use, and so sees earlier writes as a tensor does.
  Term(Recorder& recorder, const Tensor& input)
      : recorder_(&recorder), input_(&impl(input)), type_(input_->type()) {}

  friend Term operator+(const Argument& a, const Argument& b) { return map(graph::Op::Add, a, b); }
  friend Term operator-(const Argument& a, const Argument& b) { return map(graph::Op::Sub, a, b); }
  friend Term operator*(const Argument& a, const Argument& b) { return map(graph::Op::Mul, a, b); }
  friend Term operator/(const Argument& a, const Argument& b) { return map(graph::Op::Div, a, b); }
  Term operator-() const { return map(graph::Op::Neg); }
  Term erf() const { return map(graph::Op::Erf); }
  Term exp() const { return map(graph::Op::Exp); }
  Term sqrt() const { return map(graph::Op::Sqrt); }
  Term tanh() const { return map(graph::Op::Tanh); }
  Term to(Dtype dtype) const;

  /// A term is never a 16-bit float.
  friend Term widened(const Term& x) { return x; }
  friend Term mean_over(const Term& x, const Dims& dims) { return x.mean(dims); }

  // Only an input can be written.
  const Term& copy_(const Term& source) const;
  const Term& add_(const Term& other) const { return copy_(*this + other); }
  const Term& sub_(const Term& other) const { return copy_(*this - other); }

  /// Makes the undefined `result` a new tensor of this value.
  void keep_in(Tensor& result) const;

 private:
  Term(Recorder& recorder, const graph::Type& type) : recorder_(&recorder), type_(type) {}

  static Term map(graph::Op op, const Argument& a, const Argument& b);
  Term map(graph::Op op) const;
  Term mean(const Dims& dims) const;
  graph::NodeId broadcast_to(const Dims& sizes) const;

  Recorder* recorder_;
  TensorImpl* input_ = nullptr;
  graph::NodeId node_ = graph::kNone;
  graph::Type type_;
};

/// The axes are kept.
inline Tensor mean_over(const Tensor& x, const Dims& dims) {
  return x.mean(dims, /*keepdim=*/true);
}

/// Calls `record` with the session held, if terms can stand for `inputs`. They cannot where an
/// observer or autograd needs each op, or where an op would promote, widen or be empty.
bool record_on_terms(std::string_view caller, std::initializer_list<const Tensor*> inputs,
                     const std::function<void(Recorder&)>& record);

/// `formula(inputs...)`, which returns nothing, a new value or an array of them. It must not touch
/// any tensor by another way, because the session may be locked.
template <typename Formula, std::same_as<Tensor>... Inputs>
auto evaluate(std::string_view caller, const Formula& formula, const Inputs&... inputs) {
  using Result = decltype(formula(inputs...));
  if constexpr (std::is_void_v<Result>) {
    const auto record = [&](Recorder& recorder) { formula(Term(recorder, inputs)...); };
    if (!record_on_terms(caller, {&inputs...}, std::ref(record))) formula(inputs...);
  } else {
    Result result;
    const auto record = [&](Recorder& recorder) {
      const auto terms = formula(Term(recorder, inputs)...);
      if constexpr (std::same_as<Result, Tensor>) {
        terms.keep_in(result);
      } else {
        for (size_t i = 0; i < terms.size(); ++i) terms[i].keep_in(result[i]);
      }
    };
    if (!record_on_terms(caller, {&inputs...}, std::ref(record))) result = formula(inputs...);
    return result;
  }
}

}  // namespace tarry::lazy
