#include "lazy/ops/in_place.h"

#include "lazy/autograd/node.h"
#include "lazy/ops/arithmetic.h"
#include "lazy/ops/fitting.h"

namespace tarry {
namespace lazy {
namespace {

void check_may_write(std::string_view caller, const TensorImpl& root) {
  if (root.node && root.node->edges.empty()) {
    fail("{}: cannot change a leaf that requires a gradient in place, except under NoGradGuard",
         caller);
  }
  if (root.hides_history) {
    fail("{}: a view made under NoGradGuard cannot take a value that requires a gradient", caller);
  }
}

using Binary = Tensor (*)(std::string_view, const Operand&, const Operand&);

void update_in_place(std::string_view caller, Binary op, const Tensor& target,
                     const Operand& other) {
  const TensorImpl& self = impl(target, caller);
  // A product saves its operands, and the write would spoil them. A clone keeps the old value, and
  // costs nothing unless it outlives a cut.
  const bool saves = (op == mul || op == div) && (tracks(target) || tracks(other));
  const bool aliased =
      saves && other.tensor != nullptr && impl(*other.tensor, caller).storage == self.storage;
  const Tensor old_other = aliased ? other.tensor->clone() : Tensor();
  const Tensor result =
      op(caller, saves ? target.clone() : target, aliased ? Operand(old_other) : other);
  if (graph::info(result.dtype()).category > graph::info(self.dtype()).category) {
    fail("{}: a result of {} does not fit a tensor of {}", caller, result.dtype(), self.dtype());
  }
  assign(caller, target, result);
}

void update(std::string_view caller, Binary op, const Tensor& target, const Operand& other) {
  observed(caller, {target, other}, [&] {
    update_in_place(caller, op, target, other);
    return target;
  });
}

void overwrite(std::string_view caller, const Tensor& target, const Operand& source) {
  observed(caller, {target, source}, [&] {
    assign(caller, target, source);
    return target;
  });
}

}  // namespace

void assign(std::string_view caller, const Tensor& target, const Operand& source) {
  TensorImpl& self = impl(target, caller);
  const bool tracked = graph::is_float(self.dtype()) && (tracks(target) || tracks(source));
  if (tracked) check_may_write(caller, self.root());
  record::write(caller, target, source);
  if (!tracked) return;

  if (!self.base) {
    attach(target, {source}, [](const Tensor& g, size_t) { return g; });
    return;
  }
  const Tensor root = TensorImpl::handle(self.base);
  attach(root, {root, source}, [view = ViewMap(self)](const Tensor& g, size_t input) {
    Tensor whole = view.laid_out(g, g);
    if (input == 1) return view.region(whole);
    view.region(whole).zero_();
    return whole;
  });
}

}  // namespace lazy

const Tensor& Tensor::copy_(const Tensor& source) const {
  lazy::overwrite("copy_", *this, source);
  return *this;
}
const Tensor& Tensor::fill_(Scalar value) const {
  lazy::check_fits("fill_", value, lazy::impl(*this, "fill_").dtype());
  lazy::overwrite("fill_", *this, value);
  return *this;
}
const Tensor& Tensor::zero_() const {
  lazy::overwrite("zero_", *this, lazy::Literal(0));
  return *this;
}

const Tensor& Tensor::add_(const Tensor& other) const {
  lazy::update("add_", lazy::add, *this, other);
  return *this;
}
const Tensor& Tensor::add_(Scalar other) const {
  lazy::update("add_", lazy::add, *this, other);
  return *this;
}
const Tensor& Tensor::sub_(const Tensor& other) const {
  lazy::update("sub_", lazy::sub, *this, other);
  return *this;
}
const Tensor& Tensor::sub_(Scalar other) const {
  lazy::update("sub_", lazy::sub, *this, other);
  return *this;
}
const Tensor& Tensor::mul_(const Tensor& other) const {
  lazy::update("mul_", lazy::mul, *this, other);
  return *this;
}
const Tensor& Tensor::mul_(Scalar other) const {
  lazy::update("mul_", lazy::mul, *this, other);
  return *this;
}
const Tensor& Tensor::div_(const Tensor& other) const {
  lazy::update("div_", lazy::div, *this, other);
  return *this;
}
const Tensor& Tensor::div_(Scalar other) const {
  lazy::update("div_", lazy::div, *this, other);
  return *this;
}

const Tensor& Tensor::add_(const Tensor& other, Scalar alpha) const {
  lazy::observed("add_", {*this, other}, [&] {
    // In its own dtype, a narrower `other` could wrap or lose digits.
    const Dtype dtype = graph::widened(lazy::promoted_dtype("add_", {*this, other}));
    lazy::check_fits("add_", alpha, dtype);
    return add_(lazy::mul("add_", other.to(dtype), alpha));
  });
  return *this;
}

}  // namespace tarry
