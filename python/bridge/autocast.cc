// `torch.autocast`, by PyTorch's own lists for a CUDA device, and one more.

#include <sstream>

#include <ATen/autocast_mode.h>

#include "python/bridge/registration.h"
#include "python/bridge/storage.h"

namespace tarry::python {
namespace {

enum class Policy : uint8_t { Lower, Float, Widest };

/// These have no 16-bit form. CUDA's autocast lets them fail, and the CPU's widens their operands.
constexpr const char* kOnlyWide =
    "_lu_with_info cholesky_inverse cholesky_solve ctc_loss.IntList ctc_loss.Tensor fft_fft "
    "fft_fft2 fft_fftn fft_hfft fft_hfft2 fft_hfftn fft_ifft fft_ifft2 fft_ifftn fft_ihfft "
    "fft_ihfft2 fft_ihfftn fft_irfft fft_irfft2 fft_irfftn fft_rfft fft_rfft2 fft_rfftn geqrf "
    "linalg_cholesky linalg_cholesky_ex linalg_cond linalg_cond.p_str linalg_eig linalg_eigh "
    "linalg_eigvals linalg_eigvalsh linalg_householder_product linalg_inv linalg_inv_ex "
    "linalg_lstsq linalg_matrix_rank linalg_matrix_rank.atol_rtol_float "
    "linalg_matrix_rank.atol_rtol_tensor linalg_matrix_rank.tol_tensor linalg_qr linalg_solve "
    "linalg_svd linalg_svdvals linalg_tensorinv linalg_tensorsolve lu_solve nanquantile "
    "nanquantile.scalar ormqr pinverse polar quantile quantile.scalar stft stft.center svd "
    "triangular_solve view_as_complex";

template <Policy policy>
void cast_and_call(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  const c10::impl::ExcludeDispatchKeyGuard no_autocast(c10::DispatchKey::AutocastPrivateUse1);
  const std::span arguments = std::span(*stack).last(op.schema().arguments().size());
  c10::ScalarType dtype =
      policy == Policy::Float ? at::kFloat : at::autocast::get_autocast_dtype(kDeviceType);
  for (const c10::IValue& argument : arguments) {
    if (policy == Policy::Widest && argument.isTensor())
      dtype = at::autocast::prioritize(dtype, argument.toTensor(), kDeviceType);
  }
  for (c10::IValue& argument : arguments) {
    if (argument.isTensor())
      argument = at::autocast::cached_cast(dtype, argument.toTensor(), kDeviceType);
    if (argument.isTensorList())
      argument =
          at::autocast::cached_cast(dtype, at::TensorList(argument.toTensorVector()), kDeviceType);
  }
  op.callBoxed(stack);
}

template <Policy policy>
void add(torch::Library& aten, std::string name) {
  if (name.ends_with('.')) name.pop_back();
  aten.impl(name.c_str(), torch::CppFunction::makeFromBoxedFunction<cast_and_call<policy>>());
}

}  // namespace

void register_autocast(torch::Library& aten) {
#define TARRY_LOWER(op, ...) add<Policy::Lower>(aten, #op "." #__VA_ARGS__);
#define TARRY_FLOAT(op, ...) add<Policy::Float>(aten, #op "." #__VA_ARGS__);
#define TARRY_WIDEST(op, ...) add<Policy::Widest>(aten, #op "." #__VA_ARGS__);
  AT_FORALL_LOWER_PRECISION_FP(TARRY_LOWER)
  AT_FORALL_FP32(TARRY_FLOAT)
  AT_FORALL_FP32_SET_OPT_DTYPE(TARRY_FLOAT)
  AT_FORALL_PROMOTE(TARRY_WIDEST)
#undef TARRY_LOWER
#undef TARRY_FLOAT
#undef TARRY_WIDEST
  std::istringstream names(kOnlyWide);
  for (std::string name; names >> name;) add<Policy::Float>(aten, name);
}

}  // namespace tarry::python
