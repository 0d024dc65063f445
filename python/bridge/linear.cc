// PyTorch composes `linear` from two to four ops above autograd, and its gradients from more, which
// is most of what a small network costs to record. Where nothing looks at those ops, it is one op
// with one node.

#include <ATen/SavedTensorHooks.h>
#include <ATen/ops/linear_native.h>
#include <torch/csrc/autograd/functions/utils.h>
#include <torch/csrc/autograd/saved_variable.h>
#include <torch/version.h>

#include "python/bridge/device.h"
#include "python/bridge/interpreter.h"
#include "python/bridge/registration.h"
#include "python/bridge/shortcut.h"
#include "python/bridge/storage.h"
#include "tarry/functions.h"

namespace tarry::python {
namespace {

using torch::autograd::SavedVariable;
using torch::autograd::variable_list;

Tensor lazy_or_undefined(const at::Tensor& x) { return x.defined() ? lazy_view(x) : Tensor(); }

class LinearBackward final : public torch::autograd::Node {
 public:
  LinearBackward(const at::Tensor& x, const at::Tensor& weight, const at::Tensor& bias)
      : Node(torch::autograd::collect_next_edges(x, weight, bias)) {
    if (weight.requires_grad()) x_ = SavedVariable(x, /*is_output=*/false);
    // A frozen weight must get no second derivative, even if it is unfrozen before backward.
    if (x.requires_grad())
      weight_ = SavedVariable(weight.requires_grad() ? weight : weight.tensor_data(),
                              /*is_output=*/false);
  }

  std::string name() const override { return "LinearBackward"; }

  void release_variables() override {
    const std::scoped_lock lock(mutex_);
    x_.reset_data();
    weight_.reset_data();
  }

 protected:
  variable_list apply(variable_list&& output_gradients) override try {
    const std::scoped_lock lock(mutex_);
    const at::Tensor& g = output_gradients[0];
    const at::Tensor x = x_.unpack();
    const at::Tensor weight = weight_.unpack();
    variable_list results(num_outputs());
    if (!g.defined()) return results;

    const auto suits = [&](const at::Tensor& each) {
      return !each.defined() || is_plain(each, g.scalar_type());
    };
    if (c10::GradMode::is_enabled() || !is_unobserved() || g.dim() == 1 || !suits(g) || !suits(x) ||
        !suits(weight)) {
      std::ranges::move(gradients(g, x, weight), results.begin());
      return results;
    }
    const OnCurrentStream on_stream;
    std::array values = gradients(lazy_view(g), lazy_or_undefined(x), lazy_or_undefined(weight));
    for (size_t i = 0; i < values.size(); ++i) {
      if (values[i].defined()) results[i] = to_torch(std::move(values[i]));
    }
    return results;
  } catch (const Error& error) {
    raise(error);
  }

 private:
  /// In Tarry's tensors, or in PyTorch's.
  template <typename T>
  std::array<T, 3> gradients(const T& g, const T& x, const T& weight) const {
    const auto as_rows = [](const T& each) {
      return each.dim() == 2 ? each : each.reshape({-1, each.size(-1)});
    };
    const T rows = as_rows(g);
    // As in PyTorch, a single sample's gradient is the bias's as it is, strides and all.
    const auto summed_over_rows = [&] { return g.dim() == 1 ? g : rows.sum(0); };
    return {task_should_compute_output(0) ? g.matmul(weight) : T(),
            task_should_compute_output(1) ? rows.t().matmul(as_rows(x)) : T(),
            task_should_compute_output(2) ? summed_over_rows() : T()};
  }

  SavedVariable x_;
  SavedVariable weight_;
};

auto new_node(const at::Tensor& x, const at::Tensor& weight, const at::Tensor& bias) {
#if TORCH_VERSION_MINOR >= 13
  return c10::make_intrusive<LinearBackward>(x, weight, bias);
#else
  // PyTorch's deleter frees a long chain of nodes without recursion.
  return std::shared_ptr<LinearBackward>(new LinearBackward(x, weight, bias),
                                         torch::autograd::deleteNode);
#endif
}

/// The gradient of a column-major matrix is column-major in PyTorch, so that case is left to it.
bool fits(const at::Tensor& x, const at::Tensor& weight, const at::Tensor& bias) {
  const c10::ScalarType dtype = x.scalar_type();
  const auto has_dense_rows = [](const at::Tensor& each) {
    return each.strides().back() <= 1 || each.sizes().back() == 1;
  };
  return c10::isFloatingType(dtype) && is_plain(x, dtype) && is_plain(weight, dtype) &&
         x.dim() > 0 && weight.dim() == 2 && x.size(-1) == weight.size(1) && has_dense_rows(x) &&
         has_dense_rows(weight) &&
         (!bias.defined() ||
          (is_plain(bias, dtype) && bias.dim() == 1 && bias.size(0) == weight.size(0)));
}

at::Tensor linear(const at::Tensor& x, const at::Tensor& weight,
                  const std::optional<at::Tensor>& given_bias) try {
  const at::Tensor bias = given_bias.value_or(at::Tensor());
  const bool is_tracked = torch::autograd::compute_requires_grad(x, weight, bias);
  // A checkpoint must save the same tensors both times, even if a mode watches only one of them.
  if (!is_unobserved() || !fits(x, weight, bias) ||
      (is_tracked && at::SavedTensorDefaultHooks::get_hooks()))
    return at::native::linear(x, weight, given_bias);
  // As for any op, the node is numbered before the op runs.
  const auto node = is_tracked ? new_node(x, weight, bias) : nullptr;
  const OnCurrentStream on_stream;
  at::Tensor y = to_torch(tarry::linear(lazy_view(x), lazy_view(weight), lazy_or_undefined(bias)));
  if (is_tracked) torch::autograd::set_history(y, node);
  return y;
} catch (const Error& error) {
  raise(error);
}

}  // namespace

void register_linear(torch::Library& aten) { aten.impl("linear", TORCH_FN(linear)); }

}  // namespace tarry::python
