#include "runtime/cpu/gemm/gemm.h"

#include <algorithm>

namespace tarry::runtime::cpu {
namespace {

/// So few multiply-adds are done before a matrix is packed.
constexpr int64_t kTinyVolume = 128;

/// By the definition, with no microkernel.
template <typename Real>
class TinyGemm final : public Plan {
 public:
  TinyGemm(const Contraction& contraction, int threads) : c_(contraction), threads_(threads) {}

  int64_t workspace_bytes() const override { return 0; }

  void run(const Tensors& tensors, std::byte*, ThreadPool& pool) const override {
    pool.share(c_.count(), threads_, [&](int64_t begin, int64_t end, int) {
      for (int64_t matrix = begin; matrix < end; ++matrix) {
        multiply(reinterpret_cast<const Real*>(c_.lhs_in(tensors, matrix)),
                 reinterpret_cast<const Real*>(c_.rhs_in(tensors, matrix)),
                 c_.has_bias ? reinterpret_cast<const Real*>(tensors.bias) + matrix * c_.bias_step
                             : nullptr,
                 reinterpret_cast<Real*>(c_.result_in(tensors, matrix)));
      }
    });
  }

 private:
  /// From one line to the next, and along the depth.
  static std::pair<int64_t, int64_t> strides_of(const Matrices& x) {
    const int64_t between_runs = x.step() / int64_t{sizeof(Real)};
    return {x.along_depth ? between_runs : 1, x.along_depth ? 1 : between_runs};
  }

  void multiply(const Real* lhs, const Real* rhs, const Real* bias, Real* result) const {
    const auto [row_stride, lhs_stride] = lhs_strides_;
    const auto [column_stride, rhs_stride] = rhs_strides_;
    for (int64_t i = 0; i < c_.rows; ++i, result += result_stride_) {
      for (int64_t j = 0; j < c_.columns; ++j) {
        Real sum = 0;
        // Its few trips would not pay for choosing among versions of it.
#pragma clang loop vectorize(disable) unroll(disable)
        for (int64_t k = 0; k < c_.depth; ++k)
          sum += lhs[i * row_stride + k * lhs_stride] * rhs[j * column_stride + k * rhs_stride];
        if (bias != nullptr) sum += bias[j];
        result[j] = c_.accumulates ? result[j] + sum : sum;
      }
    }
  }

  Contraction c_;
  int threads_;
  std::pair<int64_t, int64_t> lhs_strides_ = strides_of(c_.lhs);
  std::pair<int64_t, int64_t> rhs_strides_ = strides_of(c_.rhs);
  int64_t result_stride_ = strides_of(c_.result).first;
};

bool is_tiny(const Contraction& c) {
  return c.rows * c.columns * c.depth <= kTinyVolume && !graph::is_half(c.operand_dtype) &&
         c.lhs.is_regular() && c.rhs.is_regular() && c.result.is_regular();
}

}  // namespace

int64_t cost_of(const Contraction& contraction) {
  // With few rows or columns, the time goes to reading and writing.
  constexpr int64_t kLeastSide = 8;
  constexpr int64_t kMultiplyAddsPerCost = 4;
  return contraction.count() * std::max(contraction.rows, kLeastSide) *
         std::max(contraction.columns, kLeastSide) * contraction.depth / kMultiplyAddsPerCost;
}

std::unique_ptr<Plan> plan_gemm(MicrokernelLibrary& library, const Contraction& contraction,
                                int threads) {
  threads = threads_for(cost_of(contraction), threads);
  if (is_tiny(contraction)) {
    if (contraction.operand_dtype == kFloat64)
      return std::make_unique<TinyGemm<double>>(contraction, threads);
    return std::make_unique<TinyGemm<float>>(contraction, threads);
  }
  if (auto dots = plan_in_dots(library, contraction, threads)) return dots;
  return plan_in_tiles(library, contraction, threads);
}

}  // namespace tarry::runtime::cpu
