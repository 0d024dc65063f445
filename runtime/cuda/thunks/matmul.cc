// Matmuls of floats on cuBLASLt. Those of 16 bits are summed in float32.
//
// cuBLASLt counts in columns, so it sees each row-major matrix as its transpose. It is therefore
// asked for result^T = rhs^T lhs^T, which also lays its bias along the result's last axis.
//
// Of its epilogues, only the bias and accumulation are used. Its GELU approximates the unrounded
// sum, and its ReLU does not promise to keep a NaN, so either would change a result.

#include <algorithm>
#include <array>
#include <bit>
#include <numeric>
#include <optional>
#include <vector>

#include "runtime/cuda/thunk.h"
#include "runtime/matmul_shape.h"
#include "support/nvidia/blas.h"

namespace tarry::runtime::cuda {
namespace {

using nvidia::blas;

/// What NVIDIA advises for Hopper and later. A thunk reserves only what its algorithms use.
constexpr uint64_t kMaxWorkspaceBytes = uint64_t{32} << 20;
/// Of a block from the driver, and of a temporary within the arena or within an output.
constexpr int64_t kBufferAlignment = 256;
/// Some algorithms put the batch on a grid's last axis, which ends at 65,535.
constexpr int64_t kMaxBatch = 1 << 15;
/// The heuristic's choice, and those to go on to if the library then refuses it.
constexpr int kMaxAlgorithms = 4;

std::optional<cudaDataType> type_of(Dtype dtype) {
  if (dtype == kFloat64) return CUDA_R_64F;
  if (dtype == kFloat32) return CUDA_R_32F;
  if (dtype == kBFloat16) return CUDA_R_16BF;
  if (dtype == kFloat16) return CUDA_R_16F;
  return std::nullopt;
}

/// Whether cublasLtMatmul turned its arguments down, and so queued nothing.
bool is_refusal(cublasStatus_t status) {
  return status == CUBLAS_STATUS_NOT_SUPPORTED || status == CUBLAS_STATUS_INVALID_VALUE ||
         status == CUBLAS_STATUS_ARCH_MISMATCH;
}

template <typename Setter, typename Handle, typename Attribute, typename Value>
void set(const Setter& setter, const Handle& handle, Attribute attribute, Value value) {
  setter(handle.get(), attribute, static_cast<const void*>(&value), sizeof(Value));
}

struct Library {
  explicit Library(const ThunkContext& thunks) : context(thunks.context()) {
    cublasLtHandle_t made = nullptr;
    blas().cublasLtCreate(&made);
    handle = context.own(made, blas().cublasLtDestroy);
  }

  const Context& context;
  Owned<cublasLtHandle_t> handle;
};

/// How one of the three matrices moves through the batch. The library takes one strided axis at
/// most, and each index of the others is a call.
struct Batched {
  graph::Layout strided;
  graph::Layout looped;
  int64_t element_bytes = 0;
  int64_t offset_multiple = 0;

  /// The library assumes that of a whole buffer unless it is told less.
  uint32_t alignment() const {
    int64_t multiple = offset_multiple;
    for (const int64_t stride : strided.strides) multiple = std::gcd(multiple, stride);
    for (const int64_t stride : looped.strides) multiple = std::gcd(multiple, stride);
    return std::gcd(multiple * element_bytes, kBufferAlignment);
  }

  int64_t bytes_to(int64_t index, int64_t first) const {
    return (position_of(looped, index) + position_of(strided, first)) * element_bytes;
  }
};

struct Batch {
  /// Merges what axes it can, and gives the library the one that saves the most calls.
  explicit Batch(const MatmulShape& shape) {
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
      const auto add = [&](Batched& matrix, int64_t stride) {
        graph::Layout& layout =
            &axis == &*best && calls_saved(axis) > 0 ? matrix.strided : matrix.looped;
        layout.sizes.push_back(axis.size);
        layout.strides.push_back(stride);
      };
      add(lhs, axis.lhs);
      add(rhs, axis.rhs);
      add(result, axis.result);
    }
    lhs.element_bytes = rhs.element_bytes = graph::info(shape.operand_dtype).bytes;
    result.element_bytes = graph::info(shape.result_dtype).bytes;
    lhs.offset_multiple = shape.lhs.offset_multiple;
    rhs.offset_multiple = shape.rhs.offset_multiple;
  }

  Batched lhs;
  Batched rhs;
  Batched result;
};

/// The library's calls for one shape, with its bias as an epilogue if it has one.
class Plan {
 public:
  Plan(const Library& library, const MatmulShape& shape)
      : library_(library), shape_(shape), batch_(shape), operation_(describe_operation()) {
    const int64_t count = batch_.result.strided.numel();
    calls_.push_back(plan_call((count - 1) % kMaxBatch + 1));
    if (count > kMaxBatch) calls_.push_back(plan_call(kMaxBatch));
  }

  bool has_algorithms() const {
    return std::ranges::none_of(calls_, [](const Call& call) { return call.algorithms.empty(); });
  }

  int64_t workspace_bytes() const {
    size_t most = 0;
    for (const Call& call : calls_) {
      for (const auto& algorithm : call.algorithms) most = std::max(most, algorithm.workspaceSize);
    }
    return static_cast<int64_t>(most);
  }

  /// False once the library has refused every algorithm.
  bool launch(Addresses tensors, std::byte* workspace, CUstream stream) {
    if (shape_.bias) set_bias(operation_, tensors[2]);
    const int64_t count = batch_.result.strided.numel();
    for (int64_t index = 0; index < batch_.result.looped.numel(); ++index) {
      for (int64_t first = 0; first < count; first += kMaxBatch) {
        if (!multiply(count - first > kMaxBatch ? calls_.back() : calls_.front(),
                      tensors[0] + batch_.lhs.bytes_to(index, first),
                      tensors[1] + batch_.rhs.bytes_to(index, first),
                      tensors.back() + batch_.result.bytes_to(index, first), workspace, stream))
          return false;
      }
    }
    return true;
  }

 private:
  /// A call on some matrices of the strided axis.
  struct Call {
    Owned<cublasLtMatrixLayout_t> lhs;
    Owned<cublasLtMatrixLayout_t> rhs;
    Owned<cublasLtMatrixLayout_t> result;
    /// The best is first. One that is refused is dropped.
    std::vector<cublasLtMatmulHeuristicResult_t> algorithms;
  };

  bool is_double() const { return shape_.operand_dtype == kFloat64; }

  /// Zero or one, in the type of the sums.
  const void* factor(bool is_one) const {
    static constexpr std::array kSingles = {0.0F, 1.0F};
    static constexpr std::array kDoubles = {0.0, 1.0};
    return is_double() ? static_cast<const void*>(&kDoubles[is_one ? 1 : 0])
                       : &kSingles[is_one ? 1 : 0];
  }

  static void set_bias(const Owned<cublasLtMatmulDesc_t>& operation, const std::byte* bias) {
    set(blas().cublasLtMatmulDescSetAttribute, operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias);
  }

  Owned<cublasLtMatmulDesc_t> describe_operation() const {
    cublasLtMatmulDesc_t handle = nullptr;
    const cublasComputeType_t single =
        shape_.tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
    blas().cublasLtMatmulDescCreate(&handle, is_double() ? CUBLAS_COMPUTE_64F : single,
                                    is_double() ? CUDA_R_64F : CUDA_R_32F);
    auto operation = library_.context.own(handle, blas().cublasLtMatmulDescDestroy);
    const auto& setter = blas().cublasLtMatmulDescSetAttribute;
    const auto transposition = [](const MatrixShape& operand) {
      return operand.matrix.transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
    };
    set(setter, operation, CUBLASLT_MATMUL_DESC_TRANSA, transposition(shape_.rhs));
    set(setter, operation, CUBLASLT_MATMUL_DESC_TRANSB, transposition(shape_.lhs));
    if (shape_.bias) {
      set(setter, operation, CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_BIAS);
      // The heuristic goes by this pointer's alignment, which for a dense operand is at least this.
      set_bias(operation, std::bit_cast<const std::byte*>(graph::Call::Buffer::kMaxMultiple *
                                                          batch_.result.element_bytes));
    }
    return operation;
  }

  Call plan_call(int64_t count) const {
    const auto layout_of = [&](Dtype dtype, const MatrixShape& operand, const Batched& batched) {
      const bool transposed = operand.matrix.transposed;
      cublasLtMatrixLayout_t handle = nullptr;
      blas().cublasLtMatrixLayoutCreate(
          &handle, *type_of(dtype), transposed ? operand.rows : operand.columns,
          transposed ? operand.columns : operand.rows, operand.matrix.leading);
      auto layout = library_.context.own(handle, blas().cublasLtMatrixLayoutDestroy);
      if (batched.strided.rank() > 0) {
        const auto& setter = blas().cublasLtMatrixLayoutSetAttribute;
        set(setter, layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, static_cast<int32_t>(count));
        set(setter, layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET,
            batched.strided.strides[0]);
      }
      return layout;
    };
    const int64_t columns = shape_.rhs.columns;
    const MatrixShape result{.rows = shape_.lhs.rows,
                             .columns = columns,
                             .matrix = {.leading = columns + shape_.row_gap}};
    Call call{.lhs = layout_of(shape_.operand_dtype, shape_.lhs, batch_.lhs),
              .rhs = layout_of(shape_.operand_dtype, shape_.rhs, batch_.rhs),
              .result = layout_of(shape_.result_dtype, result, batch_.result)};
    find_algorithms(call);
    return call;
  }

  // An algorithm belongs to one release of the library, so it is chosen at load and never stored.
  void find_algorithms(Call& call) const {
    cublasLtMatmulPreference_t handle = nullptr;
    blas().cublasLtMatmulPreferenceCreate(&handle);
    const auto preference = library_.context.own(handle, blas().cublasLtMatmulPreferenceDestroy);
    const auto prefer = [&](cublasLtMatmulPreferenceAttributes_t attribute, auto value) {
      set(blas().cublasLtMatmulPreferenceSetAttribute, preference, attribute, value);
    };
    prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, kMaxWorkspaceBytes);
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, batch_.rhs.alignment());
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, batch_.lhs.alignment());
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, batch_.result.alignment());
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, batch_.result.alignment());
    // Otherwise an algorithm that splits the depth may keep its partial sums in a 16-bit result.
    if (graph::is_half(shape_.result_dtype))
      prefer(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
             uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});

    call.algorithms.resize(kMaxAlgorithms);
    int found = 0;
    const bool is_supported = blas().cublasLtMatmulAlgoGetHeuristic.unless(
        CUBLAS_STATUS_NOT_SUPPORTED, library_.handle.get(), operation_.get(), call.rhs.get(),
        call.lhs.get(), call.result.get(), call.result.get(), handle, kMaxAlgorithms,
        call.algorithms.data(), &found);
    call.algorithms.resize(is_supported ? found : 0);
    std::erase_if(call.algorithms,
                  [](const auto& each) { return each.state != CUBLAS_STATUS_SUCCESS; });
  }

  bool multiply(Call& call, const std::byte* lhs, const std::byte* rhs, std::byte* result,
                std::byte* workspace, CUstream stream) {
    for (; !call.algorithms.empty(); call.algorithms.erase(call.algorithms.begin())) {
      const cublasLtMatmulHeuristicResult_t& best = call.algorithms.front();
      const cublasStatus_t status = blas().cublasLtMatmul.attempt(
          library_.handle.get(), operation_.get(), factor(true), rhs, call.rhs.get(), lhs,
          call.lhs.get(), factor(shape_.accumulate), result, call.result.get(), result,
          call.result.get(), &best.algo, best.workspaceSize > 0 ? workspace : nullptr,
          best.workspaceSize, stream);
      if (is_refusal(status)) continue;
      blas().cublasLtMatmul.check(status);
      return true;
    }
    return false;
  }

  const Library& library_;
  MatmulShape shape_;
  Batch batch_;
  Owned<cublasLtMatmulDesc_t> operation_;
  /// A long strided axis goes in full calls, which come second here, and then a last one.
  std::vector<Call> calls_;
};

/// If the library will not add a bias as an epilogue, the bias is copied to each row of the result,
/// and the matmul adds to that. The sum is still rounded once.
class Matmul final : public Thunk {
 public:
  Matmul(std::shared_ptr<const Library> library, const MatmulShape& shape)
      : library_(std::move(library)), shape_(shape), direct_(*library_, shape) {
    if (shape.bias) {
      MatmulShape adding = shape;
      adding.bias = false;
      adding.accumulate = true;
      onto_bias_.emplace(*library_, adding);
    }
    if (!direct_.has_algorithms() && !(onto_bias_ && onto_bias_->has_algorithms())) refuse();
  }

  int64_t workspace_bytes() const override {
    return std::max(direct_.workspace_bytes(), onto_bias_ ? onto_bias_->workspace_bytes() : 0);
  }

  void launch(Addresses tensors, std::byte* workspace, CUstream stream) override {
    if (direct_.has_algorithms() && direct_.launch(tensors, workspace, stream)) return;
    if (!onto_bias_) refuse();
    copy_to_each_row(tensors[2], tensors.back(), stream);
    if (!onto_bias_->launch(tensors, workspace, stream)) refuse();
  }

 private:
  /// Each copy doubles the rows that are filled.
  void copy_to_each_row(const std::byte* bias, std::byte* result, CUstream stream) const {
    const int64_t element = graph::info(shape_.result_dtype).bytes;
    const int64_t row = (shape_.rhs.columns + shape_.row_gap) * element;
    const int64_t all = shape_.lhs.batch.numel() * shape_.lhs.rows * row;
    const auto start = std::bit_cast<CUdeviceptr>(result);
    driver().cuMemcpyDtoDAsync(start, std::bit_cast<CUdeviceptr>(bias),
                               shape_.rhs.columns * element, stream);
    for (int64_t filled = row; filled < all; filled *= 2)
      driver().cuMemcpyDtoDAsync(start + filled, start, std::min(filled, all - filled), stream);
  }

  [[noreturn]] void refuse() const {
    throw Refusal(fmt::format("matmul: cuBLASLt has no algorithm for {}[{}, {}] by [{}, {}]",
                              shape_.operand_dtype, shape_.lhs.rows, shape_.lhs.columns,
                              shape_.rhs.rows, shape_.rhs.columns));
  }

  std::shared_ptr<const Library> library_;
  MatmulShape shape_;
  Plan direct_;
  std::optional<Plan> onto_bias_;
};

bool accepts(const Target&, const graph::Call& call) {
  const std::optional<MatmulShape> shape = MatmulShape::of(call);
  if (!shape || !type_of(shape->operand_dtype)) return false;
  // The library runs a matmul with an extent of one as a matrix by a vector, with no epilogue.
  return !shape->bias || (!shape->accumulate && shape->operand_dtype != kFloat64 &&
                          shape->result_dtype == shape->operand_dtype &&
                          std::min({shape->lhs.rows, shape->lhs.columns, shape->rhs.columns}) > 1);
}

std::unique_ptr<Thunk> prepare(const graph::Call& call, ThunkContext& context) {
  return std::make_unique<Matmul>(context.shared<Library>(), *MatmulShape::of(call));
}

}  // namespace

extern const ThunkKind kMatmul = {"matmul", accepts, prepare};

}  // namespace tarry::runtime::cuda
