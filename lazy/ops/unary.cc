#include <cmath>
#include <numbers>

#include "lazy/autograd/node.h"
#include "lazy/ops/activation_formulas.h"
#include "lazy/ops/arithmetic.h"
#include "lazy/ops/formula.h"
#include "lazy/ops/precision.h"
#include "tarry/functions.h"

namespace tarry {
namespace {

using graph::Op;
using lazy::Literal;
namespace record = lazy::record;

/// What a derivative is written in terms of. Whichever it is stays alive until backward.
enum class Keeps : bool { Input, Output };

/// Gives `y`, a function of `x`, the rule `derivative(gradient, what is kept)`.
template <typename Derivative>
Tensor differentiable(std::string_view caller, const Tensor& x, Tensor y, Keeps keeps,
                      Derivative derivative) {
  if (!lazy::tracks(x)) return y;
  lazy::attach(y, {x},
               [=, kept = lazy::Saved(keeps == Keeps::Input ? x : y)](const Tensor& g, size_t) {
                 const Tensor value = kept.get(caller);
                 return derivative(
                     g, keeps == Keeps::Input ? lazy::as_input(0, value) : lazy::as_output(value));
               });
  return y;
}

template <typename Derivative>
Tensor record_unary(Op op, const Tensor& x, Keeps keeps, Derivative derivative) {
  const graph::OpInfo& row = graph::info(op);
  Dtype dtype = lazy::impl(x, row.name).dtype();
  if (row.domain == graph::Domain::Float) dtype = lazy::floating(dtype);
  return lazy::observed(row.name, {x}, [&] {
    return differentiable(row.name, x, record::map(row.name, op, dtype, {x}), keeps, derivative);
  });
}

Tensor below(const lazy::Operand& a, const lazy::Operand& b) { return compare("lt", Op::Lt, a, b); }

/// A rule that records `derivative` as a formula, in the sense of lazy/ops/formula.h.
template <typename Derivative>
auto by_formula(std::string_view caller, Derivative derivative) {
  return [=](const Tensor& g, const Tensor& kept) {
    return lazy::evaluate(caller, derivative, g, kept);
  };
}

template <typename Form>
Tensor gelu_by(const Tensor& x) {
  return differentiable("gelu", x, lazy::evaluate("gelu", Form::kValue, lazy::untracked(x, "gelu")),
                        Keeps::Input, by_formula("gelu", Form::kGradient));
}

}  // namespace

Tensor operator-(const Tensor& x) {
  return lazy::observed("neg", {x}, [&] {
    Tensor y = record::map("neg", Op::Neg, lazy::impl(x, "neg").dtype(), {x});
    if (lazy::tracks(x)) lazy::attach(y, {x}, [](const Tensor& g, size_t) { return -g; });
    return y;
  });
}

Tensor Tensor::abs() const {
  return record_unary(Op::Abs, *this, Keeps::Input, [](const Tensor& g, const Tensor& x) {
    return g * (below(Literal(0), x).to(g.dtype()) - below(x, Literal(0)).to(g.dtype()));
  });
}

Tensor Tensor::exp() const {
  return record_unary(Op::Exp, lazy::cast_up(*this), Keeps::Output,
                      [](const Tensor& g, const Tensor& y) { return g * y; });
}

Tensor Tensor::log() const {
  return record_unary(Op::Log, lazy::cast_up(*this), Keeps::Input,
                      [](const Tensor& g, const Tensor& x) { return g / x; });
}

Tensor Tensor::sqrt() const {
  return record_unary(Op::Sqrt, *this, Keeps::Output,
                      [](const Tensor& g, const Tensor& y) { return g / (y * Literal(2)); });
}

Tensor Tensor::tanh() const {
  return record_unary(Op::Tanh, *this, Keeps::Output, by_formula("tanh", lazy::kTanhGradient));
}

Tensor Tensor::erf() const {
  return record_unary(Op::Erf, *this, Keeps::Input, [](const Tensor& g, const Tensor& x) {
    return g * (-x * x).exp() * Literal(2 * std::numbers::inv_sqrtpi);
  });
}

Tensor Tensor::sin() const {
  return record_unary(Op::Sin, *this, Keeps::Input,
                      [](const Tensor& g, const Tensor& x) { return g * x.cos(); });
}

Tensor Tensor::cos() const {
  return record_unary(Op::Cos, *this, Keeps::Input,
                      [](const Tensor& g, const Tensor& x) { return -g * x.sin(); });
}

Tensor Tensor::tan() const {
  return record_unary(Op::Tan, *this, Keeps::Output,
                      [](const Tensor& g, const Tensor& y) { return g * (y * y + Literal(1)); });
}

Tensor Tensor::asin() const {
  return record_unary(Op::Asin, *this, Keeps::Input, [](const Tensor& g, const Tensor& x) {
    return g / (Literal(1) - x * x).sqrt();
  });
}

Tensor Tensor::acos() const {
  return record_unary(Op::Acos, *this, Keeps::Input, [](const Tensor& g, const Tensor& x) {
    return -g / (Literal(1) - x * x).sqrt();
  });
}

Tensor Tensor::sinh() const {
  return record_unary(Op::Sinh, *this, Keeps::Input,
                      [](const Tensor& g, const Tensor& x) { return g * x.cosh(); });
}

Tensor Tensor::cosh() const {
  return record_unary(Op::Cosh, *this, Keeps::Input,
                      [](const Tensor& g, const Tensor& x) { return g * x.sinh(); });
}

Tensor Tensor::asinh() const {
  return record_unary(Op::Asinh, *this, Keeps::Input, [](const Tensor& g, const Tensor& x) {
    return g / (x * x + Literal(1)).sqrt();
  });
}

Tensor Tensor::acosh() const {
  return record_unary(Op::Acosh, *this, Keeps::Input, [](const Tensor& g, const Tensor& x) {
    return g / (x * x - Literal(1)).sqrt();
  });
}

Tensor Tensor::atanh() const {
  return record_unary(Op::Atanh, *this, Keeps::Input,
                      [](const Tensor& g, const Tensor& x) { return g / (Literal(1) - x * x); });
}

Tensor Tensor::erfc() const {
  return record_unary(Op::Erfc, *this, Keeps::Input, [](const Tensor& g, const Tensor& x) {
    return g * (-x * x).exp() * Literal(-2 * std::numbers::inv_sqrtpi);
  });
}

Tensor Tensor::atan() const {
  const Dtype dtype = lazy::floating(lazy::impl(*this, "atan").dtype());
  return lazy::observed("atan", {*this}, [&] {
    return differentiable(
        "atan", *this, record::map("atan", Op::Atan2, dtype, {*this, Literal(1)}), Keeps::Input,
        [](const Tensor& g, const Tensor& x) { return g / (x * x + Literal(1)); });
  });
}

Tensor Tensor::log1p() const {
  return record_unary(Op::Log1p, lazy::cast_up(*this), Keeps::Input,
                      [](const Tensor& g, const Tensor& x) { return g / (x + Literal(1)); });
}

Tensor Tensor::log2() const {
  return record_unary(
      Op::Log2, lazy::cast_up(*this), Keeps::Input,
      [](const Tensor& g, const Tensor& x) { return g / (x * Literal(std::numbers::ln2)); });
}

Tensor Tensor::log10() const {
  return record_unary(
      Op::Log10, lazy::cast_up(*this), Keeps::Input,
      [](const Tensor& g, const Tensor& x) { return g / (x * Literal(std::numbers::ln10)); });
}

Tensor Tensor::exp2() const {
  return record_unary(Op::Exp2, *this, Keeps::Output, [](const Tensor& g, const Tensor& y) {
    return g * y * Literal(std::numbers::ln2);
  });
}

Tensor Tensor::expm1() const {
  return record_unary(Op::Expm1, lazy::cast_up(*this), Keeps::Input,
                      [](const Tensor& g, const Tensor& x) { return g * x.exp(); });
}

Tensor Tensor::sigmoid() const {
  return lazy::in_full_precision("sigmoid", {*this}, [](const Tensor& input) {
    const Tensor x = lazy::untracked(input, "sigmoid").to(lazy::floating(input.dtype()));
    const auto value = [](const auto& of) { return Literal(1) / ((-of).exp() + Literal(1)); };
    return differentiable("sigmoid", input, lazy::evaluate("sigmoid", value, x), Keeps::Output,
                          by_formula("sigmoid", lazy::kSigmoidGradient));
  });
}

Tensor Tensor::relu() const {
  return lazy::observed("relu", {*this}, [&] {
    graph::check_domain("relu", Op::Abs, lazy::impl(*this, "relu").dtype());
    return differentiable("relu", *this,
                          record::map("relu", Op::Maximum, dtype(), {*this, Literal(0)}),
                          Keeps::Output, [](const Tensor& g, const Tensor& y) {
                            return lazy::threshold_gradient(g, y, Literal(0));
                          });
  });
}

Tensor gelu(const Tensor& x) { return gelu(x, "none"); }

Tensor gelu(const Tensor& x, std::string_view approximate) {
  if (approximate != "none" && approximate != "tanh")
    fail("gelu: approximate is none or tanh, got '{}'", approximate);
  graph::check_domain("gelu", Op::Erf, lazy::impl(x, "gelu").dtype());
  return lazy::in_full_precision("gelu", {x}, [&](const Tensor& input) {
    return approximate == "none" ? gelu_by<lazy::ExactGelu>(input) : gelu_by<lazy::TanhGelu>(input);
  });
}

}  // namespace tarry
