#pragma once

#include <oneapi/dnnl/dnnl.hpp>

#include "graph/matrix_layout.h"
#include "runtime/matmul_shape.h"
#include "tarry/dtype.h"

// What oneDNN's matmul primitive is planned from.

namespace tarry::runtime::cpu {

/// Of float32 or bfloat16.
inline dnnl::memory::desc describe_matrix(Dtype dtype, int64_t rows, int64_t columns,
                                          graph::MatrixLayout layout) {
  using Strides = dnnl::memory::dims;
  return {{rows, columns},
          dtype == kFloat32 ? dnnl::memory::data_type::f32 : dnnl::memory::data_type::bf16,
          layout.transposed ? Strides{1, layout.leading} : Strides{layout.leading, 1}};
}

inline bool library_has_avx512() {
  constexpr auto kWanted = static_cast<unsigned>(dnnl::cpu_isa::avx512_core);
  return (static_cast<unsigned>(dnnl::get_effective_cpu_isa()) & kWanted) == kWanted;
}

/// Whether each of oneDNN's kernels finishes this product before it adds it to the result. Some add
/// after each block of the depth, and those for a vector after every few terms.
inline bool library_adds_once(const MatmulShape& shape) {
  const int64_t least_block = library_has_avx512() ? 256 : 96;
  return shape.lhs.columns <= least_block && shape.lhs.rows > 1 && shape.rhs.columns > 1;
}

inline dnnl::primitive_attr matmul_attributes(bool accumulate) {
  dnnl::primitive_attr attributes;
  // oneDNN's own scratchpad belongs to the thread that plans, which is not the one that runs.
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  if (accumulate) {
    dnnl::post_ops after;
    after.append_sum();
    attributes.set_post_ops(after);
  }
  return attributes;
}

}  // namespace tarry::runtime::cpu
