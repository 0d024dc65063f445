// PyTorch composes `linear` from three or four ops above autograd, which is most of what a small
// network costs to record. Where nothing looks at those ops, it is recorded as one.

#include <ATen/ops/linear_native.h>
#include <c10/core/GradMode.h>
#include <c10/core/impl/TorchDispatchModeTLS.h>
#include <torch/csrc/autograd/forward_grad.h>

#include "lazy/functions.h"
#include "python/bridge/device.h"
#include "python/bridge/interpreter.h"
#include "python/bridge/registration.h"
#include "python/bridge/storage.h"

namespace tarry::python {
namespace {

bool is_plain(const at::Tensor& x) {
  const c10::DispatchKeySet below_autograd = x.key_set() & c10::after_ADInplaceOrView_keyset;
  return x.scalar_type() == at::kFloat && is_computable(x) &&
         below_autograd == c10::DispatchKeySet(kDispatchKey);
}

bool is_unobserved() {
  return !c10::GradMode::is_enabled() && c10::impl::TorchDispatchModeTLS::stack_len() == 0 &&
         !torch::autograd::ForwardADLevel::try_get_by_idx(0);
}

at::Tensor linear(const at::Tensor& x, const at::Tensor& weight,
                  const std::optional<at::Tensor>& bias) try {
  const bool has_bias = bias && bias->defined();
  const bool fits = x.dim() > 0 && weight.dim() == 2 && x.size(-1) == weight.size(1) &&
                    (!has_bias || (bias->dim() == 1 && bias->size(0) == weight.size(0)));
  if (!is_unobserved() || !fits || !is_plain(x) || !is_plain(weight) ||
      (has_bias && !is_plain(*bias)))
    return at::native::linear(x, weight, bias);
  const OnCurrentStream on_stream;
  return to_torch(
      tarry::linear(lazy_view(x), lazy_view(weight), has_bias ? lazy_view(*bias) : Tensor()));
} catch (const Error& error) {
  raise(error);
}

}  // namespace

void register_inference_linear(torch::Library& aten) { aten.impl("linear", linear); }

}  // namespace tarry::python
