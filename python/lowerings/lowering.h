#pragma once

#include <functional>
#include <optional>
#include <string_view>
#include <tuple>
#include <utility>
#include <variant>
#include <vector>

#include "graph/unsupported.h"
#include "lazy/ops/arithmetic.h"
#include "lazy/ops/precision.h"
#include "lazy/recording/recycling.h"
#include "tarry/tarry.h"

// A lowering adapts the arguments of one of PyTorch's operators to the ops of lazy/. It takes them
// in the order of the schema, as Tarry's own types, and may leave out the last ones. It serves the
// operator's in-place and `out=` forms too.
//
// A lowering declines a call with require(), and the call is then decomposed or runs on the CPU.
// Any other Error fails the call. So a lowering must decline whatever PyTorch accepts and lazy/
// refuses, but need not check for mistakes.

namespace tarry::python {

using Tensors = std::vector<Tensor>;
using lazy::Literal;

/// A tensor, or a Python number in the place of one.
struct Value {
  Tensor tensor;
  Scalar number = 0;
  /// The tensor came from the CPU, and its one element is in `number` too.
  bool is_from_host = false;

  operator lazy::Operand() const {
    return tensor.defined() ? lazy::Operand(tensor) : lazy::Operand(number);
  }
};

struct Unused {};

class Arguments {
 public:
  /// If the argument is None or past the last, this is an undefined tensor, an empty list or no
  /// value.
  template <typename T>
  T get(size_t position) const {
    T value = blank<T>();
    read(position, value);
    return value;
  }

 protected:
  ~Arguments() = default;

 private:
  template <typename T>
  static T blank() {
    if constexpr (std::same_as<T, Scalar>) {
      return 0;
    } else {
      return {};
    }
  }

  template <typename T>
  void read(size_t position, std::optional<T>& value) const {
    if (is_given(position)) value = get<T>(position);
  }
  void read(size_t, Unused&) const {}

  virtual bool is_given(size_t position) const = 0;
  virtual void read(size_t position, Tensor& value) const = 0;
  virtual void read(size_t position, Tensors& value) const = 0;
  virtual void read(size_t position, Value& value) const = 0;
  virtual void read(size_t position, Scalar& value) const = 0;
  virtual void read(size_t position, int64_t& value) const = 0;
  virtual void read(size_t position, double& value) const = 0;
  virtual void read(size_t position, bool& value) const = 0;
  /// It also reads a list of bools, and a single integer.
  virtual void read(size_t position, Dims& value) const = 0;
  virtual void read(size_t position, std::vector<int64_t>& value) const = 0;
  virtual void read(size_t position, std::string_view& value) const = 0;
  virtual void read(size_t position, Dtype& value) const = 0;
};

using LoweredValue = std::variant<Tensor, int64_t>;
using Results = std::vector<LoweredValue, lazy::Recycled<LoweredValue>>;

/// What the bridge must know of an operator, and cannot learn from its schema or its tags.
struct Traits {
  /// The lowering may read a tensor's value, and so wait for the device.
  bool may_read = false;
  /// So the lowering may stand in for a composite operator, whose parts give it its derivative.
  bool has_no_derivative = false;
  /// It only moves elements, so its result may be converted to the dtype of an `out`.
  bool only_moves = false;
};

class Lowering {
 public:
  /// `operators` are names such as "add.Tensor", with spaces between them.
  template <typename Function>
  Lowering(std::string_view operators, Function function, Traits traits = {})
      : operators(operators),
        traits(traits),
        call(adapt(function, decltype(std::function(function))())) {}

  std::string_view operators;
  Traits traits;
  std::function<void(const Arguments&, Results&)> call;

 private:
  template <typename Function, typename Result, typename... Parameters>
  static auto adapt(Function function, const std::function<Result(Parameters...)>&) {
    return [function](const Arguments& arguments, Results& results) {
      const auto invoke = [&]<size_t... positions>(std::index_sequence<positions...>) {
        return std::apply(function,
                          std::tuple{arguments.get<std::decay_t<Parameters>>(positions)...});
      };
      if constexpr (std::is_void_v<Result>) {
        invoke(std::index_sequence_for<Parameters...>());
      } else if constexpr (std::same_as<Result, Tensor>) {
        results.emplace_back(invoke(std::index_sequence_for<Parameters...>()));
      } else {
        std::apply([&](auto&&... each) { (results.emplace_back(std::move(each)), ...); },
                   invoke(std::index_sequence_for<Parameters...>()));
      }
    };
  }
};

using Lowerings = std::vector<Lowering>;

/// These also serve the `_foreach_` operators of their names.
Lowerings elementwise_lowerings();
Lowerings activation_lowerings();
Lowerings ctc_lowerings();
Lowerings indexing_lowerings();
Lowerings loss_lowerings();
Lowerings normalization_lowerings();
Lowerings optimizer_lowerings();
Lowerings matmul_lowerings();
Lowerings recurrent_lowerings();
Lowerings reduction_lowerings();
Lowerings sampling_lowerings();
Lowerings window_lowerings();

/// Declines the call unless `condition` holds.
inline void require(bool condition) {
  if (!condition) throw Unsupported("the lowering does not take these arguments");
}

/// The gradient of `function` at `x`, by Tarry's own autograd. This records the forward pass again,
/// but the cut drops every part of it that the gradient does not use.
template <typename Function>
Tensor gradient_through(const Function& function, const Tensor& x, const Tensor& output_gradient) {
  const Tensor leaf = x.clone().requires_grad_();
  return autograd::grad({function(leaf)}, {leaf}, {.grad_outputs = {output_gradient}})[0];
}

inline bool is_default(std::optional<Scalar> alpha) {
  return !alpha || (alpha->dtype() != kFloat32 && alpha->to<int64_t>() == 1);
}

/// `x` times a coefficient. PyTorch's default coefficient, the integer 1, records no
/// multiplication.
inline Value scaled(const Value& x, std::optional<Scalar> alpha) {
  if (is_default(alpha)) return x;
  if (x.tensor.defined()) return {lazy::widened(x.tensor) * *alpha};
  if (x.number.dtype() == kFloat32 || alpha->dtype() == kFloat32)
    return {.number = x.number.to<double>() * alpha->to<double>()};
  return {.number = x.number.to<uint64_t>() * alpha->to<uint64_t>()};
}

}  // namespace tarry::python
