#include "tests/simulator/cublas/descriptors.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <limits>
#include <utility>
#include <vector>

#include "tests/simulator/violation_error.h"

namespace simulator::cublas {
namespace {

template <class T>
void assign(T& field, Value value) {
  if (value.size() != sizeof field) {
    violate(Fault::kMatmulRule, "the attribute takes {} bytes, not {}", sizeof field, value.size());
  }
  std::memcpy(&field, value.data(), sizeof field);
}

[[noreturn]] void not_simulated(std::string_view what, int64_t value) {
  violate(Fault::kMatmulRule, CUDA_ERROR_NOT_SUPPORTED, "{} {} is not simulated", what, value);
}

void check_description(const Description& description) {
  if (description.compute_type != CUBLAS_COMPUTE_32F && !description.is_double() &&
      description.compute_type != CUBLAS_COMPUTE_32F_FAST_TF32) {
    not_simulated("compute type", description.compute_type);
  }
  if (description.scale_type != (description.is_double() ? CUDA_R_64F : CUDA_R_32F))
    not_simulated("scale type", description.scale_type);
  if (description.pointer_mode != CUBLASLT_POINTER_MODE_HOST &&
      description.pointer_mode != CUBLASLT_POINTER_MODE_DEVICE) {
    not_simulated("pointer mode", description.pointer_mode);
  }
  if (description.epilogue != CUBLASLT_EPILOGUE_DEFAULT && !description.has_bias()) {
    not_simulated("epilogue", description.epilogue);
  }
  for (const int32_t transform : {description.transform_a, description.transform_b}) {
    if (transform != CUBLAS_OP_N && transform != CUBLAS_OP_T) not_simulated("transform", transform);
  }
  if (description.bias_batch_stride < 0) violate(Fault::kMatmulRule, "the bias stride is negative");
}

/// A row of the table of types in cublasLtMatmul's manual.
struct Types {
  int32_t compute;
  /// Of A and B.
  uint32_t operands;
  /// Of C, D and the bias.
  uint32_t result;

  bool operator==(const Types&) const = default;
};

constexpr std::array kSupportedTypes = {
    Types{CUBLAS_COMPUTE_32F, CUDA_R_16BF, CUDA_R_16BF},
    Types{CUBLAS_COMPUTE_32F, CUDA_R_16BF, CUDA_R_32F},
    Types{CUBLAS_COMPUTE_32F, CUDA_R_16F, CUDA_R_16F},
    Types{CUBLAS_COMPUTE_32F, CUDA_R_16F, CUDA_R_32F},
    Types{CUBLAS_COMPUTE_32F, CUDA_R_32F, CUDA_R_32F},
    Types{CUBLAS_COMPUTE_32F_FAST_TF32, CUDA_R_32F, CUDA_R_32F},
    Types{CUBLAS_COMPUTE_64F, CUDA_R_64F, CUDA_R_64F},
};

void check_types(const Problem& problem) {
  const Description& description = problem.description;
  const auto& [a, b, c, d] = problem.layouts;
  const Types types{description.compute_type, a.type, d.type};
  if (a.type != b.type || c.type != d.type || std::ranges::count(kSupportedTypes, types) == 0) {
    violate(Fault::kMatmulRule, CUDA_ERROR_NOT_SUPPORTED,
            "compute type {} does not take A, B, C and D of types {}, {}, {} and {}", types.compute,
            a.type, b.type, c.type, d.type);
  }
  if (description.has_bias() && description.bias_type != Description::kTypeOfD &&
      std::cmp_not_equal(description.bias_type, d.type)) {
    violate(Fault::kMatmulRule, CUDA_ERROR_NOT_SUPPORTED,
            "the bias is of type {}, but D is of type {}", description.bias_type, d.type);
  }
}

void check_layout(Matrix matrix, const Layout& layout) {
  constexpr uint64_t kMaxExtent = std::numeric_limits<int32_t>::max();
  if (layout.order != CUBLASLT_ORDER_COL) not_simulated("order", layout.order);
  if (layout.rows == 0 || layout.columns == 0 || layout.rows > kMaxExtent ||
      layout.columns > kMaxExtent) {
    violate(Fault::kMatmulRule, "{} is {} x {}, which is empty or too large", letter(matrix),
            layout.rows, layout.columns);
  }
  if (std::cmp_less(layout.leading, layout.rows)) {
    violate(Fault::kMatmulRule, "{} has {} rows, but a leading dimension of {}", letter(matrix),
            layout.rows, layout.leading);
  }
  if (layout.batch < 1 || layout.batch_stride < 0) {
    violate(Fault::kMatmulRule, "{} has a batch of {} with stride {}", letter(matrix), layout.batch,
            layout.batch_stride);
  }
}

}  // namespace

void Layout::set(cublasLtMatrixLayoutAttribute_t attribute, Value value) {
  switch (attribute) {
    case CUBLASLT_MATRIX_LAYOUT_TYPE:
      return assign(type, value);
    case CUBLASLT_MATRIX_LAYOUT_ORDER:
      return assign(order, value);
    case CUBLASLT_MATRIX_LAYOUT_ROWS:
      return assign(rows, value);
    case CUBLASLT_MATRIX_LAYOUT_COLS:
      return assign(columns, value);
    case CUBLASLT_MATRIX_LAYOUT_LD:
      return assign(leading, value);
    case CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT:
      return assign(batch, value);
    case CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET:
      return assign(batch_stride, value);
    default:
      not_simulated("attribute", attribute);
  }
}

uint64_t Layout::span_bytes() const {
  return element_bytes() * (((batch - 1) * batch_stride) + ((columns - 1) * leading) + rows);
}

AddressSet Layout::elements(uint64_t address) const {
  std::vector<Range> ranges;
  for (int64_t index = 0; index < batch; ++index) {
    for (uint64_t column = 0; column < columns; ++column) {
      const uint64_t begin =
          address + (element_bytes() * ((index * batch_stride) + (column * leading)));
      ranges.push_back({begin, begin + (element_bytes() * rows)});
    }
  }
  return AddressSet(std::move(ranges));
}

void Description::set(cublasLtMatmulDescAttributes_t attribute, Value value) {
  switch (attribute) {
    case CUBLASLT_MATMUL_DESC_COMPUTE_TYPE:
      return assign(compute_type, value);
    case CUBLASLT_MATMUL_DESC_SCALE_TYPE:
      return assign(scale_type, value);
    case CUBLASLT_MATMUL_DESC_POINTER_MODE:
      return assign(pointer_mode, value);
    case CUBLASLT_MATMUL_DESC_TRANSA:
      return assign(transform_a, value);
    case CUBLASLT_MATMUL_DESC_TRANSB:
      return assign(transform_b, value);
    case CUBLASLT_MATMUL_DESC_EPILOGUE:
      return assign(epilogue, value);
    case CUBLASLT_MATMUL_DESC_BIAS_POINTER:
      return assign(bias, value);
    case CUBLASLT_MATMUL_DESC_BIAS_BATCH_STRIDE:
      return assign(bias_batch_stride, value);
    case CUBLASLT_MATMUL_DESC_BIAS_DATA_TYPE:
      return assign(bias_type, value);
    default:
      not_simulated("attribute", attribute);
  }
}

void Preference::set(cublasLtMatmulPreferenceAttributes_t attribute, Value value) {
  if (attribute == CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES) {
    assign(max_workspace_bytes, value);
  } else if (attribute == CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK) {
    assign(reduction_schemes, value);
  } else if (attribute >= CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES &&
             attribute <= CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES) {
    uint32_t alignment = 0;
    assign(alignment, value);
    if (!std::has_single_bit(alignment)) {
      violate(Fault::kMatmulRule, "an alignment of {} is not a power of two", alignment);
    }
    alignments[attribute - CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES] = alignment;
  } else {
    not_simulated("attribute", attribute);
  }
}

bool Problem::transposes(Matrix matrix) const {
  return (matrix == kA && description.transform_a == CUBLAS_OP_T) ||
         (matrix == kB && description.transform_b == CUBLAS_OP_T);
}

Layout Problem::bias_layout() const {
  return {.type = layouts[kD].type,
          .rows = m(),
          .columns = 1,
          .batch = layouts[kD].batch,
          .batch_stride = description.bias_batch_stride};
}

void Problem::check() const {
  check_description(description);
  check_types(*this);
  const std::array<std::pair<uint64_t, uint64_t>, 4> shapes = {
      {{m(), k()}, {k(), n()}, {m(), n()}, {m(), n()}}};
  for (const Matrix matrix : kMatrices) {
    const Layout& layout = layouts[matrix];
    check_layout(matrix, layout);
    auto [rows, columns] = shapes[matrix];
    if (transposes(matrix)) std::swap(rows, columns);
    if (layout.rows != rows || layout.columns != columns || layout.batch != layouts[kD].batch) {
      violate(Fault::kMatmulRule, "{} is {} of {} x {}, but the matmul needs {} of {} x {}",
              letter(matrix), layout.batch, layout.rows, layout.columns, layouts[kD].batch, rows,
              columns);
    }
  }
  const Layout& d = layouts[kD];
  if (d.elements(0).bytes() != d.element_bytes() * m() * n() * d.batch) {
    violate(Fault::kMatmulRule, "the matrices of D's batch overlap");
  }
}

}  // namespace simulator::cublas
