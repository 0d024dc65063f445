#include "lazy/ops/arithmetic.h"

#include "lazy/autograd/node.h"
#include "lazy/ops/whole_numbers.h"
#include "tarry/creation.h"
#include "tarry/functions.h"

namespace tarry {
namespace lazy {
namespace {

using graph::Op;

/// An operand of a product, kept for the other operand's gradient.
class Factor {
 public:
  Factor(const Operand& operand, bool needed) : number_(operand), saved_(operand, needed) {
    number_.tensor = nullptr;
  }

  /// Calls `use` with the operand as it was, which is that input of the op.
  template <typename Use>
  Tensor with(std::string_view caller, size_t input, Use use) const {
    const Tensor tensor = as_input(input, saved_.get(caller));
    return use(tensor.defined() ? Operand(tensor) : number_);
  }

 private:
  Operand number_;
  Saved saved_;
};

Dtype dtype_of(std::string_view caller, const Operand& x) {
  return x.tensor != nullptr ? impl(*x.tensor, caller).dtype() : x.value.dtype();
}

/// Ties share the gradient equally.
Tensor extremum(std::string_view caller, Op op, const Tensor& a, const Tensor& b) {
  return observed(caller, {a, b}, [&] {
    Tensor result = record::map(caller, op, promoted_dtype(caller, {a, b}), {a, b});
    if (!tracks(a) && !tracks(b)) return result;
    attach(result, {a, b},
           [=, saved = std::array{Saved(a), Saved(b)}](const Tensor& g, size_t input) {
             const Tensor self = saved[input].get(caller);
             const Tensor other = saved[1 - input].get(caller);
             const Tensor loses = op == Op::Maximum ? self < other : self > other;
             return select(loses, Literal(0), select(self == other, g * Literal(0.5), g));
           });
    return result;
  });
}

}  // namespace

Tensor add(std::string_view caller, const Operand& a, const Operand& b) {
  return observed(caller, {a, b}, [&] {
    const Dtype dtype = promoted_dtype(caller, {a, b});
    Tensor result = record::map(caller, dtype == kBool ? Op::Maximum : Op::Add, dtype, {a, b});
    if (tracks(a) || tracks(b)) attach(result, {a, b}, [](const Tensor& g, size_t) { return g; });
    return result;
  });
}

Tensor sub(std::string_view caller, const Operand& a, const Operand& b) {
  return observed(caller, {a, b}, [&] {
    if (dtype_of(caller, a) == kBool || dtype_of(caller, b) == kBool)
      fail("{}: expected a numeric dtype, got bool", caller);
    Tensor result = record::map(caller, Op::Sub, promoted_dtype(caller, {a, b}), {a, b});
    if (!tracks(a) && !tracks(b)) return result;
    attach(result, {a, b}, [](const Tensor& g, size_t input) { return input == 0 ? g : -g; });
    return result;
  });
}

Tensor mul(std::string_view caller, const Operand& a, const Operand& b) {
  return observed(caller, {a, b}, [&] {
    const Dtype dtype = promoted_dtype(caller, {a, b});
    Tensor result = record::map(caller, dtype == kBool ? Op::Minimum : Op::Mul, dtype, {a, b});
    if (!tracks(a) && !tracks(b)) return result;
    attach(result, {a, b},
           [caller, others = std::array{Factor(b, tracks(a)), Factor(a, tracks(b))}](
               const Tensor& g, size_t input) {
             return others[input].with(caller, 1 - input,
                                       [&](const Operand& other) { return mul(caller, g, other); });
           });
    return result;
  });
}

Tensor div(std::string_view caller, const Operand& a, const Operand& b) {
  return observed(caller, {a, b}, [&] {
    Tensor result = record::map(caller, Op::Div, floating(promoted_dtype(caller, {a, b})), {a, b});
    if (!tracks(a) && !tracks(b)) return result;
    attach(result, {a, b},
           [caller, above = Factor(a, tracks(b)), below = Factor(b, true)](const Tensor& g,
                                                                           size_t input) {
             return below.with(caller, 1, [&](const Operand& y) {
               if (input == 0) return div(caller, g, y);
               return above.with(caller, 0, [&](const Operand& x) {
                 return -g * div(caller, div(caller, x, y), y);
               });
             });
           });
    return result;
  });
}

Tensor compare(std::string_view caller, Op op, const Operand& a, const Operand& b) {
  return observed(caller, {a, b},
                  [&] { return record::map(caller, op, promoted_dtype(caller, {a, b}), {a, b}); });
}

Tensor select(const Tensor& condition, const Operand& a, const Operand& b) {
  return observed("where", {condition, a, b}, [&] {
    if (const Dtype dtype = impl(condition, "where").dtype(); dtype != kBool) {
      fail("where: the condition must be bool, got {}", dtype);
    }
    Tensor result =
        record::map("where", Op::Where, promoted_dtype("where", {a, b}), {condition, a, b});
    if (!tracks(a) && !tracks(b)) return result;
    attach(result, {a, b}, [saved = Saved(condition)](const Tensor& g, size_t input) {
      const Tensor chosen = saved.get("where");
      return input == 0 ? select(chosen, g, Literal(0)) : select(chosen, Literal(0), g);
    });
    return result;
  });
}

Tensor with_zero_gradient(const Tensor& x, Tensor y) {
  if (tracks(x)) attach(y, {x}, [](const Tensor& g, size_t) { return zeros_like(g); });
  return y;
}

}  // namespace lazy

using graph::Op;

#define TARRY_DEFINE_OPERATOR(symbol, expression)                                 \
  Tensor operator symbol(const Tensor& a, const Tensor& b) { return expression; } \
  Tensor operator symbol(const Tensor& a, Scalar b) { return expression; }        \
  Tensor operator symbol(Scalar a, const Tensor& b) { return expression; }

TARRY_DEFINE_OPERATOR(+, lazy::add("add", a, b))
TARRY_DEFINE_OPERATOR(-, lazy::sub("sub", a, b))
TARRY_DEFINE_OPERATOR(*, lazy::mul("mul", a, b))
TARRY_DEFINE_OPERATOR(/, lazy::div("div", a, b))
TARRY_DEFINE_OPERATOR(%, lazy::remainder(a, b, lazy::Rounding::Down))
TARRY_DEFINE_OPERATOR(&, lazy::bitwise("bitwise_and", Op::And, a, b))
TARRY_DEFINE_OPERATOR(|, lazy::bitwise("bitwise_or", Op::Or, a, b))
TARRY_DEFINE_OPERATOR(^, lazy::bitwise("bitwise_xor", Op::Xor, a, b))
TARRY_DEFINE_OPERATOR(==, lazy::compare("eq", Op::Eq, a, b))
TARRY_DEFINE_OPERATOR(!=, lazy::compare("ne", Op::Ne, a, b))
TARRY_DEFINE_OPERATOR(<, lazy::compare("lt", Op::Lt, a, b))
TARRY_DEFINE_OPERATOR(<=, lazy::compare("le", Op::Le, a, b))
TARRY_DEFINE_OPERATOR(>, lazy::compare("gt", Op::Lt, b, a))
TARRY_DEFINE_OPERATOR(>=, lazy::compare("ge", Op::Le, b, a))

#undef TARRY_DEFINE_OPERATOR

Tensor maximum(const Tensor& a, const Tensor& b) {
  return lazy::extremum("maximum", Op::Maximum, a, b);
}
Tensor minimum(const Tensor& a, const Tensor& b) {
  return lazy::extremum("minimum", Op::Minimum, a, b);
}
Tensor where(const Tensor& condition, const Tensor& a, const Tensor& b) {
  return lazy::select(condition, a, b);
}

}  // namespace tarry
