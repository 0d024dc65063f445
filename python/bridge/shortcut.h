#pragma once

#include <ATen/Context.h>
#include <ATen/core/Tensor.h>
#include <c10/core/GradMode.h>
#include <c10/core/impl/LocalDispatchKeySet.h>
#include <torch/csrc/autograd/forward_grad.h>

#include "python/bridge/storage.h"

// When several of PyTorch's ops may be recorded in one go, with no trip through its dispatcher.

namespace tarry::python {

/// No dispatch mode, function transform, tracer or forward derivative would miss those ops.
inline bool is_unobserved() {
  return c10::impl::tls_local_dispatch_key_set().included_ == c10::default_included_set &&
         !torch::autograd::ForwardADLevel::try_get_by_idx(0);
}

/// By `sdpa_kernel`. Tarry's attention stands for each of PyTorch's fused kernels.
inline bool allows_fused_attention() {
  const at::Context& context = at::globalContext();
  return context.userEnabledFlashSDP() || context.userEnabledMemEfficientSDP() ||
         context.userEnabledCuDNNSDP() || context.userEnabledOverrideableSDP();
}

inline const c10::DispatchKeySet kPlainKeys =
    c10::DispatchKeySet(kDispatchKey) |
    c10::getAutogradRelatedKeySetFromBackend(c10::BackendComponent::PrivateUse1Bit) |
    c10::getAutocastRelatedKeySetFromBackend(c10::BackendComponent::PrivateUse1Bit);

/// An ordinary tensor of that dtype, on this device and not empty.
inline bool is_plain(const at::Tensor& x, c10::ScalarType dtype) {
  return x.key_set() == kPlainKeys && x.scalar_type() == dtype && is_computable(x) && x.numel() > 0;
}

}  // namespace tarry::python
