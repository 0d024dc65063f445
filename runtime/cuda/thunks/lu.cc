// The LU factorisation on cuSOLVER, and on cuBLAS for a batch of small square matrices.

#include "runtime/cuda/solver_thunk.h"

namespace tarry::runtime::cuda {
namespace {

class Lu final : public SolverThunk {
 public:
  Lu(const graph::Call& call, ThunkContext& context) : SolverThunk(call, context) {
    int work_size = 0;
    solver_.getrf_bufferSize[form_](handles_->solver.get(), rows_, columns_, nullptr, rows_,
                                    &work_size);
    work_ = reserve_shared(work_size);
  }

 private:
  void solve() override {
    constexpr int kMostBatchedSide = 512;
    const Array factors = tensor(1);
    const Array pivots = tensor(2);
    copy(tensor(0), factors);
    if (count_ > 1 && rows_ == columns_ && rows_ <= kMostBatchedSide) {
      return blas_.getrfBatched[form_](handles_->blas.get(), rows_, table_of(factors), rows_,
                                       at<int>(pivots), at<int>(last_tensor()), count_);
    }
    for (int i = 0; i < count_; ++i)
      solver_.getrf[form_](handles_->solver.get(), rows_, columns_, at(factors, i), rows_,
                           at(work_), at<int>(pivots, i), at<int>(last_tensor(), i));
  }

  Array work_;
};

}  // namespace

extern const ThunkKind kLu = SolverThunk::kind<Lu>(graph::Op::Lu);

}  // namespace tarry::runtime::cuda
