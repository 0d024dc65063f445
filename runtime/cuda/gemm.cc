// cuBLASLt counts in columns, so it sees each row-major matrix as its transpose. It is therefore
// asked for result^T = rhs^T lhs^T, which also lays its bias along the result's last axis.

#include "runtime/cuda/gemm.h"

#include <bit>
#include <numeric>

#include "runtime/device.h"

namespace tarry::runtime::cuda {
namespace {

/// What NVIDIA advises for Hopper and later. A plan reserves only what its algorithm uses.
constexpr uint64_t kMaxWorkspaceBytes = uint64_t{32} << 20;
/// Of a block from the driver, and of a temporary within the arena or within an output.
constexpr int64_t kBufferAlignment = 256;
/// Some algorithms put the batch on a grid's last axis, which ends at 65,535.
constexpr int64_t kMaxBatch = 1 << 15;

template <typename Setter, typename Handle, typename Attribute, typename Value>
void set(const Setter& setter, const Handle& handle, Attribute attribute, Value value) {
  setter(handle.get(), attribute, static_cast<const void*>(&value), sizeof(Value));
}

void add_axis(graph::Layout& layout, int64_t size, int64_t stride) {
  layout.sizes.push_back(size);
  layout.strides.push_back(stride);
}

/// The library assumes that of a whole buffer unless it is told less.
uint32_t alignment_of(int64_t offset_step, const graph::Layout& a, const graph::Layout& b) {
  for (const int64_t stride : a.strides) offset_step = std::gcd(offset_step, stride);
  for (const int64_t stride : b.strides) offset_step = std::gcd(offset_step, stride);
  return std::gcd(offset_step * int64_t{sizeof(float)}, kBufferAlignment);
}

}  // namespace

Gemm::Gemm(const Context& context, cublasLtHandle_t library, const ProductShape& shape)
    : library_(library), beta_(shape.accumulate ? 1 : 0) {
  split_batch(shape);
  describe_operation(context, shape);
  const int64_t count = strided_.result.numel();
  if (count > kMaxBatch) full_ = plan(context, shape, kMaxBatch);
  last_ = plan(context, shape, (count - 1) % kMaxBatch + 1);
}

int64_t Gemm::workspace_bytes() const {
  return static_cast<int64_t>(std::max(full_.choice.workspaceSize, last_.choice.workspaceSize));
}

void Gemm::split_batch(const ProductShape& shape) {
  struct Axis {
    int64_t size;
    int64_t lhs;
    int64_t rhs;
    int64_t result;
  };
  std::vector<Axis> axes;
  int64_t result_stride = shape.lhs.rows * shape.rhs.columns;
  for (size_t i = shape.lhs.batch.rank(); i-- > 0;) {
    const Axis axis{.size = shape.lhs.batch.sizes[i],
                    .lhs = shape.lhs.batch.strides[i],
                    .rhs = shape.rhs.batch.strides[i],
                    .result = result_stride};
    result_stride *= axis.size;
    Axis* inner = axes.empty() ? nullptr : &axes.back();
    if (inner && axis.lhs == inner->size * inner->lhs && axis.rhs == inner->size * inner->rhs) {
      inner->size *= axis.size;
    } else if (axis.size > 1) {
      axes.push_back(axis);
    }
  }

  const auto calls_saved = [](const Axis& axis) {
    return axis.lhs >= 0 && axis.rhs >= 0 ? axis.size : 0;
  };
  const auto best = std::ranges::max_element(axes, {}, calls_saved);
  for (const Axis& axis : axes) {
    Batch& batch = &axis == &*best && calls_saved(axis) > 0 ? strided_ : looped_;
    add_axis(batch.lhs, axis.size, axis.lhs);
    add_axis(batch.rhs, axis.size, axis.rhs);
    add_axis(batch.result, axis.size, axis.result);
  }
}

Gemm::Call Gemm::plan(const Context& context, const ProductShape& shape, int64_t count) const {
  const auto layout_of = [&](const MatrixShape& operand, const graph::Layout& batch) {
    const bool transposed = operand.matrix.transposed;
    cublasLtMatrixLayout_t handle = nullptr;
    blas().cublasLtMatrixLayoutCreate(
        &handle, CUDA_R_32F, transposed ? operand.rows : operand.columns,
        transposed ? operand.columns : operand.rows, operand.matrix.leading);
    auto layout = context.own(handle, blas().cublasLtMatrixLayoutDestroy);
    if (batch.rank() > 0) {
      const auto& setter = blas().cublasLtMatrixLayoutSetAttribute;
      set(setter, layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, static_cast<int32_t>(count));
      set(setter, layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, batch.strides[0]);
    }
    return layout;
  };
  const int64_t columns = shape.rhs.columns;
  const MatrixShape result{
      .rows = shape.lhs.rows, .columns = columns, .matrix = {.leading = columns}};
  Call call{.lhs = layout_of(shape.lhs, strided_.lhs),
            .rhs = layout_of(shape.rhs, strided_.rhs),
            .result = layout_of(result, strided_.result)};
  choose(context, shape, call);
  return call;
}

void Gemm::describe_operation(const Context& context, const ProductShape& shape) {
  cublasLtMatmulDesc_t operation = nullptr;
  blas().cublasLtMatmulDescCreate(
      &operation, shape.tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F, CUDA_R_32F);
  operation_ = context.own(operation, blas().cublasLtMatmulDescDestroy);
  const auto& setter = blas().cublasLtMatmulDescSetAttribute;
  const auto transposition = [](const MatrixShape& operand) {
    return operand.matrix.transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
  };
  set(setter, operation_, CUBLASLT_MATMUL_DESC_TRANSA, transposition(shape.rhs));
  set(setter, operation_, CUBLASLT_MATMUL_DESC_TRANSB, transposition(shape.lhs));
  if (shape.bias) {
    set(setter, operation_, CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_BIAS);
    // The heuristic goes by this pointer's alignment, and a bias is never read from an offset.
    set_bias(std::bit_cast<const float*>(kBufferAlignment));
  }
}

void Gemm::set_bias(const float* bias) const {
  set(blas().cublasLtMatmulDescSetAttribute, operation_, CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias);
}

// An algorithm belongs to one release of the library, so it is chosen at load and never stored.
void Gemm::choose(const Context& context, const ProductShape& shape, Call& call) const {
  cublasLtMatmulPreference_t handle = nullptr;
  blas().cublasLtMatmulPreferenceCreate(&handle);
  const auto preference = context.own(handle, blas().cublasLtMatmulPreferenceDestroy);
  const auto prefer = [&](cublasLtMatmulPreferenceAttributes_t attribute, auto value) {
    set(blas().cublasLtMatmulPreferenceSetAttribute, preference, attribute, value);
  };
  prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, kMaxWorkspaceBytes);
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES,
         alignment_of(shape.rhs.offset_step, strided_.rhs, looped_.rhs));
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
         alignment_of(shape.lhs.offset_step, strided_.lhs, looped_.lhs));
  const uint32_t result_alignment = alignment_of(0, strided_.result, looped_.result);
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, result_alignment);
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, result_alignment);

  int found = 0;
  if (blas().cublasLtMatmulAlgoGetHeuristic.unless(
          CUBLAS_STATUS_NOT_SUPPORTED, library_, operation_.get(), call.rhs.get(), call.lhs.get(),
          call.result.get(), call.result.get(), handle, 1, &call.choice, &found) &&
      found > 0 && call.choice.state == CUBLAS_STATUS_SUCCESS) {
    return;
  }
  const std::string refusal =
      fmt::format("matmul: cuBLASLt has no algorithm for [{}, {}] by [{}, {}]", shape.lhs.rows,
                  shape.lhs.columns, shape.rhs.rows, shape.rhs.columns);
  if (shape.bias) throw EpilogueRefused(refusal);
  throw Error(refusal);
}

void Gemm::launch(const Operands& operands, CUstream stream) const {
  if (operands.bias != nullptr) set_bias(operands.bias);
  const float alpha = 1;
  const int64_t count = strided_.result.numel();
  for (int64_t index = 0; index < looped_.result.numel(); ++index) {
    for (int64_t first = 0; first < count; first += kMaxBatch) {
      const auto at = [&](graph::Layout Batch::* matrix) {
        return position_of(looped_.*matrix, index) + position_of(strided_.*matrix, first);
      };
      const Call& call = count - first > kMaxBatch ? full_ : last_;
      const size_t workspace_bytes = call.choice.workspaceSize;
      float* result = operands.result + at(&Batch::result);
      blas().cublasLtMatmul(library_, operation_.get(), &alpha, operands.rhs + at(&Batch::rhs),
                            call.rhs.get(), operands.lhs + at(&Batch::lhs), call.lhs.get(), &beta_,
                            result, call.result.get(), result, call.result.get(), &call.choice.algo,
                            workspace_bytes > 0 ? operands.workspace : nullptr, workspace_bytes,
                            stream);
    }
  }
}

}  // namespace tarry::runtime::cuda
