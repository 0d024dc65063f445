#include "python/bridge/adam.h"

#include "lazy/optim/adam_update.h"
#include "python/bridge/device.h"
#include "python/bridge/interpreter.h"
#include "python/bridge/shortcut.h"
#include "python/bridge/storage.h"

namespace tarry::python {
namespace {

/// 16-bit floats are left to PyTorch, which rounds them after each of its ops.
bool is_wide_float(c10::ScalarType dtype) { return dtype == at::kFloat || dtype == at::kDouble; }

bool is_like(const at::Tensor& x, const at::Tensor& parameter) {
  return is_plain(x, parameter.scalar_type()) && x.sizes() == parameter.sizes() &&
         x.is_non_overlapping_and_dense();
}

bool is_counter(const at::Tensor& step) {
  return step.is_cpu() && step.layout() == c10::kStrided && step.dim() == 0 &&
         is_wide_float(step.scalar_type()) && !step.is_inference() &&
         !step.key_set().has(c10::DispatchKey::Python);
}

double advance(const at::Tensor& step) {
  step.unsafeGetTensorImpl()->bump_version();
  return step.scalar_type() == at::kFloat ? ++*step.mutable_data_ptr<float>()
                                          : ++*step.mutable_data_ptr<double>();
}

}  // namespace

bool step_adam(const std::vector<at::Tensor>& parameters, const std::vector<at::Tensor>& gradients,
               const std::vector<at::Tensor>& means, const std::vector<at::Tensor>& squares,
               const std::vector<at::Tensor>& steps, double lr, double beta1, double beta2,
               double eps, double weight_decay, bool decouples_decay) try {
  // From a half down, PyTorch's `lerp` counts from the gradient's end.
  if (c10::GradMode::is_enabled() || !is_unobserved() || beta1 <= 0.5) return false;
  for (const auto* list : {&gradients, &means, &squares, &steps}) {
    if (list->size() != parameters.size()) return false;
  }
  for (size_t i = 0; i < parameters.size(); ++i) {
    if (!is_wide_float(parameters[i].scalar_type()) || !is_counter(steps[i])) return false;
    for (const auto* list : {&parameters, &gradients, &means, &squares}) {
      if (!is_like((*list)[i], parameters[i])) return false;
    }
  }

  using Decay = lazy::AdamUpdate::Decay;
  lazy::AdamUpdate update(
      {.lr = lr, .betas = {beta1, beta2}, .eps = eps, .weight_decay = weight_decay},
      decouples_decay ? Decay::OfWeights : Decay::OfGradient);
  const OnCurrentStream on_stream;
  for (size_t i = 0; i < parameters.size(); ++i) {
    for (const auto* list : {&parameters, &means, &squares})
      (*list)[i].unsafeGetTensorImpl()->bump_version();
    update.record(lazy_view(parameters[i]), lazy_view(gradients[i]), lazy_view(means[i]),
                  lazy_view(squares[i]), advance(steps[i]));
  }
  return true;
} catch (const Error& error) {
  raise(error);
}

}  // namespace tarry::python
