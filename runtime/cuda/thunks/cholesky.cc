// The Cholesky factorisation on cuSOLVER.

#include "runtime/cuda/solver_thunk.h"

namespace tarry::runtime::cuda {
namespace {

class Cholesky final : public SolverThunk {
 public:
  Cholesky(const graph::Call& call, ThunkContext& context) : SolverThunk(call, context) {
    solver_.potrf_bufferSize[form_](handles_->solver.get(), CUBLAS_FILL_MODE_LOWER, rows_, nullptr,
                                    rows_, &work_size_);
    work_ = reserve_shared(work_size_);
  }

 private:
  void solve() override {
    const Array factor = tensor(1);
    copy(tensor(0), factor);
    if (count_ > 1) {
      solver_.potrfBatched[form_](handles_->solver.get(), CUBLAS_FILL_MODE_LOWER, rows_,
                                  table_of(factor), rows_, at<int>(last_tensor()), count_);
    } else {
      solver_.potrf[form_](handles_->solver.get(), CUBLAS_FILL_MODE_LOWER, rows_, at(factor), rows_,
                           at(work_), work_size_, at<int>(last_tensor()));
    }
  }

  int work_size_ = 0;
  Array work_;
};

}  // namespace

extern const ThunkKind kCholesky = SolverThunk::kind<Cholesky>(graph::Op::Cholesky);

}  // namespace tarry::runtime::cuda
