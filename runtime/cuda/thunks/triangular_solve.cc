// Triangular systems on cuBLAS.

#include "runtime/cuda/solver_thunk.h"

namespace tarry::runtime::cuda {
namespace {

class TriangularSolve final : public SolverThunk {
 public:
  TriangularSolve(const graph::Call& call, ThunkContext& context)
      : SolverThunk(call, context), sides_(static_cast<int>(call.operands[1].layout.sizes[1])) {}

 private:
  void solve() override {
    constexpr int kLeastBatch = 8;
    // Each is one, whether it is read as a real number or as a complex one.
    alignas(16) static constexpr std::array<float, 2> kSingle = {1, 0};
    alignas(16) static constexpr std::array<double, 2> kDouble = {1, 0};
    const float* one =
        form_ % 2 == 0 ? kSingle.data() : reinterpret_cast<const float*>(kDouble.data());

    const cublasDiagType_t diagonal =
        options_.has_unit_diagonal ? CUBLAS_DIAG_UNIT : CUBLAS_DIAG_NON_UNIT;
    const Array solution = tensor(2);
    copy(tensor(1), solution);
    if (count_ >= kLeastBatch) {
      return blas_.trsmBatched[form_](
          handles_->blas.get(), CUBLAS_SIDE_LEFT, triangle(), CUBLAS_OP_N, diagonal, rows_, sides_,
          one, table_of(tensor(0)), rows_, table_of(solution, 1), rows_, count_);
    }
    for (int i = 0; i < count_; ++i)
      blas_.trsm_v2[form_](handles_->blas.get(), CUBLAS_SIDE_LEFT, triangle(), CUBLAS_OP_N,
                           diagonal, rows_, sides_, one, at(tensor(0), i), rows_, at(solution, i),
                           rows_);
  }

  /// How many right-hand sides each matrix has.
  int sides_;
};

}  // namespace

extern const ThunkKind kTriangularSolve =
    SolverThunk::kind<TriangularSolve>(graph::Op::TriangularSolve);

}  // namespace tarry::runtime::cuda
