#pragma once

#include <functional>
#include <optional>
#include <string_view>
#include <tuple>
#include <utility>
#include <variant>
#include <vector>

#include "lazy/ops/arithmetic.h"
#include "lazy/ops/precision.h"
#include "lazy/tarry.h"

// A lowering is a function of an operator's arguments, in the order of its schema, as Tarry's own
// types. It may leave out the last ones. It serves the operator's in-place and `out=` forms too.
//
// If it throws an Error, the call is decomposed or runs on the CPU. So it need not word a refusal,
// and a caller's mistake is reported by PyTorch's own kernel.

namespace tarry::python {

using Tensors = std::vector<Tensor>;
using lazy::Literal;

/// A tensor, or a Python number in the place of one.
struct Value {
  Tensor tensor;
  Scalar number = 0;

  operator lazy::Operand() const {
    return tensor.defined() ? lazy::Operand(tensor) : lazy::Operand(number);
  }
};

struct Unused {};

class Arguments {
 public:
  /// None, and an argument past the last, give an undefined tensor, an empty list or no value.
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
  /// Also from a list of bools, and from one integer.
  virtual void read(size_t position, Dims& value) const = 0;
  virtual void read(size_t position, std::vector<int64_t>& value) const = 0;
  virtual void read(size_t position, std::string_view& value) const = 0;
  virtual void read(size_t position, Dtype& value) const = 0;
};

using Results = std::vector<std::variant<Tensor, int64_t>>;

class Lowering {
 public:
  /// `operators` are names such as "add.Tensor", with spaces between them.
  template <typename Function>
  Lowering(std::string_view operators, Function function)
      : operators(operators), call(adapt(function, decltype(std::function(function))())) {}

  std::string_view operators;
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
Lowerings indexing_lowerings();
Lowerings loss_lowerings();
Lowerings normalization_lowerings();
Lowerings optimizer_lowerings();
Lowerings product_lowerings();
Lowerings recurrent_lowerings();
Lowerings reduction_lowerings();
Lowerings sampling_lowerings();
Lowerings window_lowerings();

inline void require(bool condition) {
  if (!condition) throw Error("the lowering does not take these arguments");
}

/// The gradient of `function` at `x`, by Tarry's own autograd. What it does not need of the forward
/// pass is dead at the cut.
template <typename Function>
Tensor gradient_through(const Function& function, const Tensor& x, const Tensor& output_gradient) {
  const Tensor leaf = x.clone().requires_grad_();
  return autograd::grad({function(leaf)}, {leaf}, {.grad_outputs = {output_gradient}})[0];
}

inline bool is_default(std::optional<Scalar> alpha) {
  return !alpha || (alpha->dtype() != kFloat32 && alpha->to<int64_t>() == 1);
}

/// `x` times a coefficient. The default, an integer one, is left out of the graph.
inline Value scaled(const Value& x, std::optional<Scalar> alpha) {
  if (is_default(alpha)) return x;
  if (x.tensor.defined()) return {lazy::widened(x.tensor) * *alpha};
  if (x.number.dtype() == kFloat32 || alpha->dtype() == kFloat32)
    return {.number = x.number.to<double>() * alpha->to<double>()};
  return {.number = x.number.to<uint64_t>() * alpha->to<uint64_t>()};
}

}  // namespace tarry::python
