#include "python/bridge/unboxed.h"

#include <array>
#include <optional>

namespace tarry::python {
namespace {

using Borrowing = c10::MaybeOwnedTraits<at::Tensor>;
using Read = const at::Tensor&;
using Written = at::Tensor&;
using Number = const at::Scalar&;
using Text = std::string_view;

/// The arguments of a call as IValues, which do not count as references to its tensors.
template <size_t count>
class Borrowed {
 public:
  explicit Borrowed(const auto&... arguments) : values_{boxed(arguments)...} {}
  ~Borrowed() {
    for (c10::IValue& value : values_) {
      if (value.isTensor()) Borrowing::destroyBorrow(value.toTensor());
    }
  }
  Borrowed(const Borrowed&) = delete;
  Borrowed& operator=(const Borrowed&) = delete;

  c10::ArrayRef<c10::IValue> values() const { return values_; }

 private:
  static c10::IValue boxed(Read tensor) { return Borrowing::createBorrow(tensor); }
  static c10::IValue boxed(Number number) { return number; }
  static c10::IValue boxed(Text text) { return text; }

  std::array<c10::IValue, count> values_;
};

/// That of an operator with one result, which is its first argument if that is `Written`.
template <typename First, typename... Rest>
struct Signature {
  static constexpr bool kIsInPlace = std::same_as<First, Written>;
  using Result = std::conditional_t<kIsInPlace, Written, at::Tensor>;

  template <typename Parameter>
  static bool is_like(const c10::Argument& argument) {
    return *argument.real_type() == *c10::getTypePtr<std::decay_t<Parameter>>() &&
           (argument.alias_info() != nullptr) == std::same_as<Parameter, Written>;
  }

  static bool matches(const c10::FunctionSchema& schema) {
    auto argument = schema.arguments().begin();
    const auto next = [&]() -> const c10::Argument& { return *argument++; };
    return schema.arguments().size() == 1 + sizeof...(Rest) && schema.returns().size() == 1 &&
           is_like<Result>(schema.returns()[0]) && is_like<First>(next()) &&
           (is_like<Rest>(next()) && ...);
  }

  static torch::CppFunction function(const LoweredKernel& kernel) {
    return torch::CppFunction([kernel](First first, Rest... rest) -> Result {
      const Borrowed<1 + sizeof...(Rest)> arguments(first, rest...);
      if constexpr (kIsInPlace) {
        kernel.call(arguments.values());
        return first;
      } else {
        return std::move(kernel.call(arguments.values())[0]).toTensor();
      }
    });
  }
};

template <typename First, typename... Rest>
torch::CppFunction by_first_match(const LoweredKernel& kernel) {
  if (First::matches(kernel.schema())) return First::function(kernel);
  if constexpr (sizeof...(Rest) > 0) {
    return by_first_match<Rest...>(kernel);
  } else {
    return torch::CppFunction::makeFromBoxedFunctor(std::make_unique<LoweredKernel>(kernel));
  }
}

}  // namespace

torch::CppFunction dispatchable(const LoweredKernel& kernel) {
  return by_first_match<Signature<Read>, Signature<Read, Read>, Signature<Read, Number>,
                        Signature<Read, Text>, Signature<Read, Read, Number>,
                        Signature<Read, Read, Text>, Signature<Written, Read>,
                        Signature<Written, Number>, Signature<Written, Read, Number>>(kernel);
}

}  // namespace tarry::python
