// Matmuls of float32, in tiles of our own or on oneDNN.

#include "runtime/cpu/gemm/gemm.h"
#include "runtime/cpu/thunk.h"

namespace tarry::runtime::cpu {
namespace {

class Matmul final : public Thunk {
 public:
  Matmul(const MatmulShape& shape, int threads) : gemm_(threads, shape) {}

  int64_t workspace_bytes() const override { return gemm_.workspace_bytes(); }
  int64_t cost() const override { return gemm_.cost(); }
  bool wakes_openmp() const override { return gemm_.wakes_openmp(); }

  void run(Addresses tensors, std::byte* workspace, ThreadPool& pool) const override {
    const auto floats = [&](size_t i) { return reinterpret_cast<float*>(tensors[i]); };
    gemm_.run(floats(0), floats(1), floats(2), workspace, pool);
  }

 private:
  Gemm gemm_;
};

bool accepts(const Target&, const graph::Call& call) {
  const std::optional<MatmulShape> shape = MatmulShape::of(call);
  return shape && shape->operand_dtype == kFloat32 && !shape->bias && shape->row_gap == 0;
}

std::unique_ptr<Thunk> prepare(const graph::Call& call, ThunkContext& context) {
  return std::make_unique<Matmul>(*MatmulShape::of(call), context.threads);
}

}  // namespace

extern const ThunkKind kMatmul = {"matmul", accepts, prepare};

}  // namespace tarry::runtime::cpu
