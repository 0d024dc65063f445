// Matmuls of bfloat16 on oneDNN, summed in float32, where the processor has instructions for them.

#include <algorithm>
#include <array>
#include <atomic>
#include <span>
#include <vector>

#include <oneapi/dnnl/dnnl.hpp>
#include <oneapi/dnnl/dnnl_debug.h>

#include <llvm/Support/MathExtras.h>

#include "runtime/cpu/gemm/library_matmul.h"
#include "runtime/cpu/openmp_pool.h"
#include "runtime/cpu/thunk.h"
#include "runtime/matmul_shape.h"

namespace tarry::runtime::cpu {
namespace {

/// With fewer multiply-adds in each matrix, widening costs less than the call.
constexpr double kLeastVolume = 16 * 16 * 16;
/// oneDNN plans in 32-bit arithmetic.
constexpr int64_t kMaxElements = INT32_MAX / sizeof(float);
constexpr int64_t kMultiplyAddsPerCost = 8;
constexpr int64_t kCacheLine = 64;

constexpr std::array kRoles = {DNNL_ARG_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_DST, DNNL_ARG_SCRATCHPAD,
                               DNNL_ARG_BIAS};

/// One primitive multiplies one matrix. A batch is shared out among the threads if it has a matrix
/// for each, and otherwise oneDNN shares out each matrix.
class BFloat16Matmul final : public Thunk {
 public:
  BFloat16Matmul(const MatmulShape& shape, int threads)
      : shape_(shape),
        adds_afterwards_(shape.accumulate && shape.result_dtype == kFloat32 &&
                         !library_adds_once(shape)),
        threads_(threads_for(cost(), threads)),
        workers_(count() >= threads_ ? threads_ : 1) {
    const LibraryThreads library_threads(threads_ / worker_count());
    const dnnl::engine engine(dnnl::engine::kind::cpu, 0);
    const dnnl::matmul::primitive_desc plan = make_plan(engine);
    primitive_ = dnnl::matmul(plan);
    scratch_bytes_ =
        static_cast<int64_t>(llvm::alignTo(plan.scratchpad_desc().get_size(), kCacheLine));
    std::vector descriptions = {plan.src_desc(), plan.weights_desc(), plan.dst_desc(),
                                plan.scratchpad_desc()};
    if (shape.bias) descriptions.push_back(plan.bias_desc());
    for (Worker& worker : workers_) {
      worker.stream = dnnl::stream(engine);
      for (const dnnl::memory::desc& each : descriptions)
        worker.memories.emplace_back(each, engine, nullptr);
    }
  }

  int64_t workspace_bytes() const override { return worker_count() * worker_bytes(); }
  int64_t cost() const override {
    return count() * result_elements() * shape_.lhs.columns / kMultiplyAddsPerCost;
  }
  bool wakes_openmp() const override { return threads_ > 1; }

  void run(Addresses tensors, std::byte* workspace, ThreadPool& pool) const override {
    const int64_t operand_bytes = graph::info(kBFloat16).bytes;
    const int64_t result_bytes = result_elements() * graph::info(shape_.result_dtype).bytes;
    std::atomic<dnnl_status_t> failure = dnnl_success;
    pool.share(count(), worker_count(), [&](int64_t begin, int64_t end, int worker) {
      const LibraryThreads library_threads(threads_ / worker_count());
      std::byte* const scratch = workspace + worker * worker_bytes();
      std::byte* const product = scratch + scratch_bytes_;
      for (int64_t i = begin; i < end; ++i) {
        std::byte* const result = tensors.back() + i * result_bytes;
        const dnnl_status_t status = multiply(
            workers_[worker],
            {tensors[0] + position_of(shape_.lhs.batch, i) * operand_bytes,
             tensors[1] + position_of(shape_.rhs.batch, i) * operand_bytes,
             adds_afterwards_ ? product : result, scratch, shape_.bias ? tensors[2] : nullptr});
        if (status != dnnl_success) failure = status;
        if (adds_afterwards_) add(product, result);
      }
    });
    if (failure != dnnl_success) fail("matmul: oneDNN failed: {}", dnnl_status2str(failure));
  }

 private:
  /// What a thread needs of its own, to run the primitive while others do.
  struct Worker {
    dnnl::stream stream;
    /// In the order of kRoles.
    std::vector<dnnl::memory> memories;
  };

  int64_t count() const { return shape_.lhs.batch.numel(); }
  int64_t result_elements() const { return shape_.lhs.rows * shape_.rhs.columns; }
  int worker_count() const { return static_cast<int>(workers_.size()); }

  /// The primitive's scratchpad, and then a product that is added afterwards.
  int64_t worker_bytes() const {
    const int64_t products = adds_afterwards_ ? result_elements() : 0;
    return scratch_bytes_ +
           static_cast<int64_t>(llvm::alignTo(products * sizeof(float), kCacheLine));
  }

  void add(const std::byte* product, std::byte* result) const {
    const std::span totals(reinterpret_cast<float*>(result), result_elements());
    const auto* term = reinterpret_cast<const float*>(product);
    for (float& total : totals) total += *term++;
  }

  dnnl::matmul::primitive_desc make_plan(const dnnl::engine& engine) const {
    const auto operand = [](const MatrixShape& x) {
      return describe_matrix(kBFloat16, x.rows, x.columns, x.matrix);
    };
    const auto result = [&](int64_t rows) {
      return describe_matrix(shape_.result_dtype, rows, shape_.rhs.columns,
                             {.leading = shape_.rhs.columns});
    };
    return {{operand(shape_.lhs), operand(shape_.rhs),
             shape_.bias ? result(1) : dnnl::memory::desc(), result(shape_.lhs.rows)},
            matmul_attributes(shape_.accumulate && !adds_afterwards_),
            engine};
  }

  dnnl_status_t multiply(const Worker& worker,
                         const std::array<std::byte*, kRoles.size()>& data) const {
    std::array<dnnl_exec_arg_t, kRoles.size()> arguments{};
    for (size_t i = 0; i < worker.memories.size(); ++i) {
      arguments[i] = {.arg = kRoles[i], .memory = worker.memories[i].get()};
      if (const dnnl_status_t status = dnnl_memory_set_data_handle(arguments[i].memory, data[i]);
          status != dnnl_success)
        return status;
    }
    return dnnl_primitive_execute(primitive_.get(), worker.stream.get(),
                                  static_cast<int>(worker.memories.size()), arguments.data());
  }

  MatmulShape shape_;
  /// A float32 total would otherwise round each part of the product.
  bool adds_afterwards_;
  int threads_;
  std::vector<Worker> workers_;
  dnnl::matmul primitive_;
  int64_t scratch_bytes_ = 0;
};

bool accepts(const Target& target, const graph::Call& call) {
  const std::optional<MatmulShape> shape = MatmulShape::of(call);
  if (!shape || shape->operand_dtype != kBFloat16 || shape->row_gap != 0 ||
      !target.has_feature("avx512bf16"))
    return false;
  const int64_t results = shape->lhs.rows * shape->rhs.columns;
  return static_cast<double>(results) * static_cast<double>(shape->lhs.columns) >= kLeastVolume &&
         std::max({shape->lhs.reach, shape->rhs.reach, results}) <= kMaxElements;
}

std::unique_ptr<Thunk> prepare(const graph::Call& call, ThunkContext& context) try {
  return std::make_unique<BFloat16Matmul>(*MatmulShape::of(call), context.threads);
} catch (const dnnl::error& error) {
  fail("matmul: oneDNN cannot plan {} by {} in bfloat16: {}", call.operands[0].layout.sizes,
       call.operands[1].layout.sizes, error.what());
}

}  // namespace

extern const ThunkKind kBFloat16Matmul = {"matmul", accepts, prepare};

}  // namespace tarry::runtime::cpu
