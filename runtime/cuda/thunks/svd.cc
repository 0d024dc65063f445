// The singular value decomposition on cuSOLVER, by Jacobi's method.

#include "runtime/cuda/solver_thunk.h"

namespace tarry::runtime::cuda {
namespace {

class Svd final : public SolverThunk {
 public:
  Svd(const graph::Call& call, ThunkContext& context) : SolverThunk(call, context) {
    if (is_batched_) {
      solver_.gesvdjBatched_bufferSize[form_](
          handles_->solver.get(), job_, rows_, columns_, nullptr, rows_, nullptr, nullptr, rows_,
          nullptr, columns_, &work_size_, handles_->jacobi_svd.get(), count_);
    } else {
      solver_.gesvdj_bufferSize[form_](handles_->solver.get(), job_, is_thin_, rows_, columns_,
                                       nullptr, rows_, nullptr, nullptr, rows_, nullptr, columns_,
                                       &work_size_, handles_->jacobi_svd.get());
    }
    work_ = reserve_shared(work_size_);
  }

 private:
  void solve() override {
    copy(tensor(0), matrices_);
    if (is_batched_) {
      return solver_.gesvdjBatched[form_](
          handles_->solver.get(), job_, rows_, columns_, at(matrices_), rows_, at(tensor(1)),
          at(left_), rows_, at(right_), columns_, at(work_), work_size_, at<int>(last_tensor()),
          handles_->jacobi_svd.get(), count_);
    }
    for (int i = 0; i < count_; ++i)
      solver_.gesvdj[form_](handles_->solver.get(), job_, is_thin_, rows_, columns_,
                            at(matrices_, i), rows_, at(tensor(1), i), at(left_, i), rows_,
                            at(right_, i), columns_, at(work_), work_size_,
                            at<int>(last_tensor(), i), handles_->jacobi_svd.get());
  }

  /// The library wants room for the vectors even where it computes none.
  Array vectors_of(int number, int64_t side) {
    if (has_vectors_) return tensor(number);
    return is_batched_ ? reserve_each(side * side)
                       : reserve_shared(side * std::min(rows_, columns_));
  }

  bool has_vectors_ = options_.vectors != graph::Routine::kNone;
  bool is_thin_ = options_.vectors != graph::Routine::kFull;
  /// The batched form makes u and v square.
  bool is_batched_ = count_ > 1 && std::max(rows_, columns_) <= kMostJacobiSide &&
                     (options_.vectors != graph::Routine::kThin || rows_ == columns_);
  cusolverEigMode_t job_ = has_vectors_ ? CUSOLVER_EIG_MODE_VECTOR : CUSOLVER_EIG_MODE_NOVECTOR;
  Array matrices_ = reserve_each(int64_t{rows_} * columns_);
  Array left_ = vectors_of(2, rows_);
  Array right_ = vectors_of(3, columns_);
  int work_size_ = 0;
  Array work_;
};

}  // namespace

extern const ThunkKind kSvd = SolverThunk::kind<Svd>(graph::Op::Svd);

}  // namespace tarry::runtime::cuda
