#include "python/bridge/complex.h"

#include <ATen/ops/view_as_real_native.h>

#include "python/bridge/storage.h"
#include "tarry/tarry.h"

namespace tarry::python {

at::Tensor stored_numbers(const at::Tensor& tensor) {
  const at::Tensor plain = tensor.tensor_data();
  plain._set_conj(false);
  plain._set_neg(false);
  return plain.is_complex() ? at::native::view_as_real(plain) : plain;
}

bool copy_by_parts(const at::Tensor& source, const at::Tensor& target) {
  const at::Tensor from = stored_numbers(source);
  const at::Tensor to = stored_numbers(target);
  if (!is_computable(from) || !is_computable(to) || std::cmp_equal(source.dim(), Dims::kMaxRank))
    return false;
  Tensor value = lazy_view(from);
  if (source.is_neg() != target.is_neg()) value = -value;
  if (target.is_complex()) {
    if (!source.is_complex()) value = stack({value, zeros(value.sizes(), value.dtype())}, -1);
    if (source.is_conj() != target.is_conj()) {
      value = value.to(*dtype_of(to.scalar_type()));
      value = stack({value.select(-1, 0), -value.select(-1, 1)}, -1);
    }
  } else if (source.is_complex() && target.scalar_type() == at::kBool) {
    value = (value != 0).any(-1);
  } else if (source.is_complex()) {
    TORCH_WARN_ONCE("Casting complex values to real discards the imaginary part");
    value = value.select(-1, 0);
  }
  overwrite(to, value);
  return true;
}

}  // namespace tarry::python
