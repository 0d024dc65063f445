// The two halves of the QR factorisation on cuSOLVER: the reflectors, and their product.

#include "runtime/cuda/solver_thunk.h"

namespace tarry::runtime::cuda {
namespace {

class Qr final : public SolverThunk {
 public:
  Qr(const graph::Call& call, ThunkContext& context) : SolverThunk(call, context) {
    solver_.geqrf_bufferSize[form_](handles_->solver.get(), rows_, columns_, nullptr, rows_,
                                    &work_size_);
    work_ = reserve_shared(work_size_);
  }

 private:
  void solve() override {
    copy(tensor(0), tensor(1));
    for (int i = 0; i < count_; ++i)
      solver_.geqrf[form_](handles_->solver.get(), rows_, columns_, at(tensor(1), i), rows_,
                           at(tensor(2), i), at(work_), work_size_, at<int>(status_));
  }

  int work_size_ = 0;
  Array work_;
  Array status_ = reserve_shared(1);
};

class HouseholderProduct final : public SolverThunk {
 public:
  HouseholderProduct(const graph::Call& call, ThunkContext& context)
      : SolverThunk(call, context),
        reflectors_(static_cast<int>(call.operands[1].layout.sizes[1])) {
    solver_.orgqr_bufferSize[form_](handles_->solver.get(), rows_, columns_, reflectors_, nullptr,
                                    rows_, nullptr, &work_size_);
    work_ = reserve_shared(work_size_);
  }

 private:
  void solve() override {
    copy(tensor(0), tensor(2));
    for (int i = 0; i < count_; ++i)
      solver_.orgqr[form_](handles_->solver.get(), rows_, columns_, reflectors_, at(tensor(2), i),
                           rows_, at(tensor(1), i), at(work_), work_size_, at<int>(status_));
  }

  int reflectors_;
  int work_size_ = 0;
  Array work_;
  Array status_ = reserve_shared(1);
};

}  // namespace

extern const ThunkKind kQr = SolverThunk::kind<Qr>(graph::Op::Qr);
extern const ThunkKind kHouseholderProduct =
    SolverThunk::kind<HouseholderProduct>(graph::Op::HouseholderProduct);

}  // namespace tarry::runtime::cuda
