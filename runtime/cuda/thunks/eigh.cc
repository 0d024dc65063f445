// Eigenvalues of Hermitian matrices on cuSOLVER: by Jacobi's method for a batch of small ones.

#include "runtime/cuda/solver_thunk.h"

namespace tarry::runtime::cuda {
namespace {

class Eigh final : public SolverThunk {
 public:
  Eigh(const graph::Call& call, ThunkContext& context) : SolverThunk(call, context) {
    if (is_batched_) {
      solver_.syevjBatched_bufferSize[form_](handles_->solver.get(), job_, triangle(), rows_,
                                             nullptr, rows_, nullptr, &work_size_,
                                             handles_->jacobi_eigh.get(), count_);
    } else {
      solver_.syevd_bufferSize[form_](handles_->solver.get(), job_, triangle(), rows_, nullptr,
                                      rows_, nullptr, &work_size_);
    }
    work_ = reserve_shared(work_size_);
  }

 private:
  void solve() override {
    copy(tensor(0), vectors_);
    if (is_batched_) {
      return solver_.syevjBatched[form_](
          handles_->solver.get(), job_, triangle(), rows_, at(vectors_), rows_, at(tensor(1)),
          at(work_), work_size_, at<int>(last_tensor()), handles_->jacobi_eigh.get(), count_);
    }
    for (int i = 0; i < count_; ++i)
      solver_.syevd[form_](handles_->solver.get(), job_, triangle(), rows_, at(vectors_, i), rows_,
                           at(tensor(1), i), at(work_), work_size_, at<int>(last_tensor(), i));
  }

  bool has_vectors_ = options_.vectors != graph::Routine::kNone;
  bool is_batched_ = count_ > 1 && rows_ <= kMostJacobiSide;
  cusolverEigMode_t job_ = has_vectors_ ? CUSOLVER_EIG_MODE_VECTOR : CUSOLVER_EIG_MODE_NOVECTOR;
  Array vectors_ = has_vectors_ ? tensor(2) : reserve_each(int64_t{rows_} * rows_);
  int work_size_ = 0;
  Array work_;
};

}  // namespace

extern const ThunkKind kEigh = SolverThunk::kind<Eigh>(graph::Op::Eigh);

}  // namespace tarry::runtime::cuda
